//! Tests what is masked and what stays readable.
//!
//! Most examples are lines of `secret.txt` and `ordinary.txt`. There `§` stands for the secret, and `¶` for a line end.

use std::fmt::Write;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::names::STEMS;
use super::scan::MASK;
use super::values::starts_a_pair;
use super::{Properties, mask, mask_json};

/// Any password that begins and ends with these letters is easy to look for.
const EDGE: &str = "Zq";

fn examples(file: &'static str) -> Vec<String> {
    let lines = file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.replace('¶', "\n")).collect()
}

fn with_secrets() -> Vec<String> {
    examples(include_str!("secret.txt"))
}

fn ordinary() -> Vec<String> {
    examples(include_str!("ordinary.txt"))
}

/// Checks pairs of a text and its masked form, and reports all that are wrong.
fn assert_masked(cases: impl IntoIterator<Item = (String, String)>) {
    let mut wrong = String::new();
    for (text, expected) in cases {
        let masked = mask(&text);
        if masked != expected || mask(&masked) != masked {
            writeln!(wrong, "{text:?}\n  gives {masked:?}\n  and then {:?}", mask(&masked)).unwrap();
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

fn filled(example: &str, secret: &str) -> (String, String) {
    (example.replace('§', secret), example.replace('§', MASK))
}

fn percent_encoded(text: &str) -> String {
    let encode =
        |byte: u8| if byte.is_ascii_alphanumeric() { char::from(byte).to_string() } else { format!("%{byte:02X}") };
    text.bytes().map(encode).collect()
}

fn shown_setting(name: &str, value: &str) -> String {
    let settings: Properties = serde_json::from_value(json!({ name: value })).unwrap();
    settings.0[name].to_string()
}

#[test]
fn a_stray_byte_anywhere_lets_no_part_of_a_secret_through() {
    for example in with_secrets() {
        let text = example.replace('§', "ZqxyZq");
        // Every seventh place keeps the test short, and still falls inside most names and secrets.
        for (at, _) in text.char_indices().skip(text.len() % 7).step_by(7) {
            let damaged = format!("{}\u{FFFD}{}", &text[..at], &text[at..]);
            assert!(!mask(&damaged).contains(EDGE), "{damaged} gives {}", mask(&damaged));
        }
    }
    assert_eq!(mask("a ghp_0123456789abcdef\u{FFFD}0123456789abcdefABCD b"), format!("a {MASK} b"));
    assert_eq!(shown_setting("fs.s3a.sec\u{FFFD}ret.k\u{FFFD}ey", "hunter2"), MASK);
}

#[test]
fn the_secret_goes_and_the_rest_stays() {
    for secret in ["hunter2", "FAKE", "wJal/K7+x_é-9"] {
        let encoded = percent_encoded(secret);
        let fill = |example: &String| match example {
            _ if example.contains("%25") => filled(example, &percent_encoded(&encoded)),
            _ if example.contains('%') => filled(example, &encoded),
            _ => filled(example, secret),
        };
        assert_masked(with_secrets().iter().map(fill));
    }
}

#[test]
fn lines_that_end_in_crlf_are_masked_alike() {
    let examples = with_secrets().into_iter().map(|example| format!("{example}\n").replace('\n', "\r\n"));
    assert_masked(examples.map(|example| filled(&example, "hunter2")));
}

#[test]
fn ordinary_text_stays_readable() {
    assert_masked(ordinary().into_iter().map(|text| (text.clone(), text)));
}

#[test]
fn a_secret_is_found_under_more_layers_of_escapes() {
    let in_json = |text: &str| json!({ "message": text }).to_string();
    let mut leaks = Vec::new();
    for example in with_secrets().iter().filter(|example| !example.contains(['\\', '%'])) {
        let text = example.replace('§', "hunter2");
        let encoded = percent_encoded(&text);
        let layered = [in_json(&text), in_json(&in_json(&text)), percent_encoded(&encoded), in_json(&encoded), encoded];
        leaks.extend(layered.into_iter().filter(|text| mask(text).contains("hunter2")));
    }
    assert!(leaks.is_empty(), "{leaks:#?}");
}

/// The tokens are put together here, so that no scanner takes this file for a leak.
#[test]
fn a_token_is_known_by_its_shape() {
    let random = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJaB3dE5gH";
    let prefixes =
        "ghp_ ghs_ github_pat_ glpat- xoxb-12- AIza ya29. sk_live_ sk- sk-ant- hf_ dapi hvs. npm_ howdah_ IQoJb3JpZ2lu";
    let mut tokens: Vec<String> = prefixes.split(' ').map(|prefix| format!("{prefix}{random}")).collect();
    let key_id = format!("AKIA{}", "Q2W3E4R5T6Y7U2I3");
    tokens.extend([format!("{key_id} {random}"), key_id, format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{random}")]);
    for example in ["§", "it was refused: §.", "['§', 1]", "https://h/x?a=§&b=1"] {
        assert_masked(tokens.iter().map(|token| filled(example, token)));
    }
    let only_if_random = [
        "maps.key=§",
        "{\"auth\": \"§\"}",
        "https://h/webhdfs/v1/x?delegation=§&op=OPEN",
        "aws configure set aws_secret_access_key §",
        "https://§@example.com/repo.git",
        "https://hooks.slack.com/services/§",
    ];
    assert_masked(only_if_random.map(|example| filled(example, random)));
    assert_masked(["12/ab", "1234", "1.x", "7?a#b", "a b c"].map(|password| filled("postgres://me:§@db/x", password)));
    assert_masked([
        filled("Authorization: Bearer §", "token-1"),
        filled("the password is § now", "hunter2"),
        filled("machine h login a password §", "hunter2"),
    ]);
}

#[test]
fn a_private_key_is_masked_even_if_the_text_is_cut_inside_it() {
    let line = "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ+/3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hJ";
    let body = format!("{line}\n{line}\nQk3x==");
    for label in ["PRIVATE KEY", "RSA PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"] {
        let begin = format!("-----BEGIN {label}-----");
        let end = format!("-----END {label}-----");
        assert_masked([
            filled(&format!("bad key:\n{begin}\n§\n{end}\nat line 1\n"), &body),
            filled(&format!("{begin}\n§\n{end}"), &format!("Proc-Type: 4,ENCRYPTED\n\n{body}")),
            filled(&format!("{begin} § {end}"), &body.replace('\n', " ")),
            filled(&format!("{begin}\n§\n"), &body),
            filled(&format!("{begin}\n§\nthe log goes on\n"), &body),
            filled(&format!("{begin}\n§... 12 more"), line),
            filled(&format!("§\n{end}\nthe log goes on\n"), &body),
        ]);
        let escaped = json!({ "pem": format!("{begin}\n{body}") }).to_string();
        assert!(!mask(&escaped).contains("aB3d"), "{escaped}");
    }
}

#[test]
fn a_setting_is_masked_by_its_name_or_by_its_value() {
    let names = "DB_CREDENTIAL_JSON eventhubs.policykey db.pwd ssl.keystore.pass fs.s3a.session.key fs.s3a.access.key \
        fs.s3a.encryption.algorithm fs.gs.proxy.address ldap.username spark.executorEnv.STRIPE_KEY http.header.Authorization \
        hadoop.security.sensitive-config-keys fs.s3a.aws.credentials.provider";
    for name in names.split_whitespace() {
        assert_eq!(shown_setting(name, "FAKE"), MASK, "{name}");
    }
    assert_eq!(shown_setting("sun.java.command", "app.py --token FAKE"), MASK);
    assert_eq!(shown_setting("url", "jdbc:oracle:thin:a/FAKE@db"), format!("jdbc:oracle:thin:a/{MASK}@db"));
    for (name, value) in [
        ("spark.app.partitionKey", "dt"),
        ("yarn.nodemanager.keytab", "/etc/krb5.keytab"),
        ("hadoop.security.authorization", "false"),
        ("hadoop.security.key.default.cipher", "AES/CTR/NoPadding"),
        ("fs.azure.sas.expiry.period", "90d"),
        ("spark.shuffle.sort.bypassMergeThreshold", "200"),
        ("spark.executorEnv.SORT_KEY", "id"),
        ("user.name", "hadoop"),
    ] {
        assert_eq!(shown_setting(name, value), value, "{name}");
    }
}

#[test]
fn json_is_masked_by_its_fields_names_and_inside_its_strings() {
    let document =
        |secret: &str| json!([{ "apiKey": secret, "key": "id", "text": format!("a\n\"pwd\": \"{secret}\"") }]);
    assert_eq!(mask_json(&document("FAKE").to_string()), document(MASK).to_string());
    assert!(!mask_json(r#"["\uD83D password=FAKE"]"#).contains("FAKE"));
}

#[test]
fn an_unquoted_password_ends_only_at_what_looks_like_the_next_parameter() {
    assert_masked(
        ["{password=§,a_a=b}", "Server=db;Password=§;nxb=a", "x?password=§&tXb=a"].map(|text| filled(text, "Zq")),
    );
    assert_masked([
        filled("{password=§}", "Zq,a=b"),
        filled("{password=§}", "Zq,a_a"),
        filled("x?password=§&ssl=1", "a,bc=d"),
    ]);
}

/// Spark and YARN cut long texts anywhere. What is left of a secret at the end must go too.
#[test]
fn a_text_may_be_cut_anywhere() {
    for text in with_secrets().iter().chain(&ordinary()) {
        for (cut, _) in text.char_indices() {
            assert!(!mask(&format!("{}\npassword=FAKE", &text[cut..])).contains("FAKE"), "{text} from {cut}");
            assert!(!mask(&format!("password=FAKE\n{}", &text[..cut])).contains("FAKE"), "{text} up to {cut}");
        }
    }
    assert_masked(["{\"password\": \"§", "Map(password -> §", "--token '§"].map(|cut| filled(cut, "hunt")));
}

/// Each of these would take hours if a search began again at every repetition.
#[test]
fn a_text_that_repeats_the_start_of_a_secret_is_masked_to_its_end() {
    for piece in [
        "password",
        "token ",
        "(token,",
        "<token>",
        "a://b:",
        "eyJ-",
        "key:",
        "%25",
        "mysql ",
        "pwd=null,",
        "key/",
        "PWD=/a/",
    ] {
        let text = format!("{}\n\npassword=FAKE", piece.repeat(20_000));
        assert!(!mask(&text).contains("FAKE"), "{piece}");
    }
}

proptest! {
    #[test]
    fn a_password_in_an_address_may_hold_any_character(
        middle in "[!-~é]{0,12}",
        example in prop::sample::select(&["pg://me:§@db:5432/x", "jdbc:oracle:thin:me/§@//db:1521/x", "me:§@tcp(db)/x"][..]),
    ) {
        // These cannot be told from a second address, or from a host with parameters or other text after it.
        let after_at_sign = middle.split_once('@').map_or("", |(_, after)| after);
        prop_assume!(!middle.contains("://") && !after_at_sign.contains(['=', '"', '\'']));
        // After a name such as `pwd=` in the password, the host is masked too.
        prop_assume!(!STEMS.iter().any(|stem| middle.to_lowercase().contains(stem)));
        let (text, expected) = filled(example, &format!("{EDGE}{middle}{EDGE}"));
        prop_assert_eq!(mask(&text), expected);
    }

    #[test]
    fn a_password_in_brackets_or_quotes_may_hold_any_character(
        parts in prop::collection::vec("[ -~é][a-z]", 0..6),
        example in prop::sample::select(&[
            "Map(user -> a, password -> §, url -> b)",
            "{password=§}",
            "(db.password,§)",
            "Uid=a;Pwd={§};Encrypt=yes",
            "Server=db;Password=§;User ID=a",
            "jdbc:mysql://db/x?password=§&ssl=true",
            "<password>§</password>",
            "db:\n  password: §\n  user: a",
        ][..]),
    ) {
        let password = format!("{EDGE}{}{EDGE}", parts.concat());
        // A delimiter with a name and `=` after it cannot be told from the next parameter.
        prop_assume!(!password.match_indices([',', ';', '&']).any(|(at, _)| starts_a_pair(password.as_bytes(), at + 1)));
        for text in [example.replace('§', &password), json!({ "password": password }).to_string()] {
            let masked = mask(&text);
            prop_assert!(!masked.contains(EDGE), "{} gives {}", text, masked);
        }
    }

    #[test]
    fn a_secret_is_found_among_any_other_lines(
        before in prop::sample::select(ordinary()),
        example in prop::sample::select(with_secrets()),
        after in prop::sample::select(ordinary()),
    ) {
        let (text, expected) = filled(&format!("{before}\n{example}\n{after}"), "hunter2");
        prop_assert_eq!(mask(&text), expected);
    }

    #[test]
    fn pieces_of_examples_can_be_joined_in_any_way(
        pieces in prop::collection::vec((prop::sample::select(with_secrets()), 0..40_usize, 0..30_usize), 1..6),
    ) {
        let cut = |(example, start, len): &(String, usize, usize)| example.chars().skip(*start).take(*len).collect::<String>();
        let text: String = pieces.iter().map(cut).collect();
        let masked = mask(&format!("password=FAKE\n{text}")).into_owned();
        prop_assert!(!masked.contains("FAKE"));
    }

    #[test]
    fn any_text_can_be_masked_and_masked_json_is_still_json(
        texts in prop::collection::vec(
            r#"(password|key|--token |://|Bearer |mysql -p|value|-----(BEGIN|END) PRIVATE KEY-----|@tcp\(|sqlplus |AKIA|%2|[=:'"\\@ a,é\n(){}<>/|u-])*"#,
            1..4,
        ),
    ) {
        let json = serde_json::to_string(&texts)?;
        let masked: Vec<Value> = serde_json::from_str(&mask_json(&json))?;
        let expected: Vec<Value> = texts.iter().map(|text| mask(text).into()).collect();
        prop_assert_eq!(masked, expected);
    }
}
