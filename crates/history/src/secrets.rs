//! Masks secrets as a log is parsed, so that nothing later can show or store one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::{Deserialize, Deserializer, Serialize};

const MASK: &str = "*********(redacted)";
/// Spark's default, which it tries on a setting's key and on its value.
static SPARK_RULE: LazyLock<Regex> = LazyLock::new(|| regex("(?i-u)secret|password|token|access[.]?key"));
static OTHER_KEYS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        "(?i-u)passwd|passphrase|(access|account|api)[._-]?key|(pwd|[._]pass|credential|(private|encryption)[._-]?key)$",
    )
});
static IN_TEXT: LazyLock<Regex> = LazyLock::new(|| assignments("\""));
static IN_JSON: LazyLock<Regex> = LazyLock::new(|| assignments(r#"\\""#));

/// Free text from a log, with the values of secrets masked.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Text(String);

/// Settings from a log, with secret ones masked whole.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Properties(pub BTreeMap<Text, Text>);

/// Replaces each secret in `text` with Spark's mark for one.
pub fn mask(text: &str) -> Cow<'_, str> {
    Cow::Owned(Text::new(text.to_owned()).0)
}

/// Masks a JSON document and leaves it valid.
pub fn mask_json(json: &str) -> Cow<'_, str> {
    Cow::Owned(Text::of_json(json).0)
}

impl Text {
    /// Masks `text`.
    pub fn new(text: String) -> Self {
        Self::masked(text, &IN_TEXT)
    }

    /// Leaves it valid JSON.
    pub(crate) fn of_json(json: &str) -> Self {
        Self::masked(json.to_owned(), &IN_JSON)
    }

    fn masked(text: String, rule: &Regex) -> Self {
        let mask = |found: &Captures| {
            let kept = found.iter().skip(1).flatten().next().map_or("", |kept| kept.as_str());
            // Spark's own mask, of which a match may lack the last bracket.
            if found[0][kept.len()..].trim_end_matches(')') == MASK.trim_end_matches(')') {
                return found[0].to_owned();
            }
            format!("{kept}{MASK}{}", if kept.starts_with("://") { "@" } else { "" })
        };
        match rule.replace_all(&text, mask) {
            Cow::Owned(masked) => Self(masked),
            Cow::Borrowed(_) => Self(text),
        }
    }
}

/// Each alternative captures what comes before the secret.
fn assignments(quote: &str) -> Regex {
    let word = "(?i-u:(?:secret|passw(?:or)?d|passphrase|pwd|token|(?:access|account|api|encryption)[._-]?key|signature|credential|[._]pass)(?:[._-]?key)?)";
    let key = format!(r"{word}(?:\.[A-Za-z0-9_.-]+)?");
    let flag = format!(r#"(?:^|[\s"])--?[A-Za-z._-]*{word} +"#);
    let before_quote = format!("(?:{key}(?:'|{quote})? *(?:[=:]|[-=]>) *|(?i-u:password)(?:'|{quote})? +|{flag})");
    let before_word = format!("{key} *(?:[-=]>|=) *|(?i-u:passw(?:or)?d|secret): +|[?&]sig=");
    let alternatives = [
        format!(r#"({before_quote}')(?:[^'"\\]|\\[^'"])+"#),
        format!(r#"({before_quote}{quote})(?:[^"\\]|\\[^"])+"#),
        format!(r#"({before_word})[^\s'"\\,;&)=][^\s'"\\,;&)]*"#),
        format!(r#"({flag})[^\s'"\\-][^\s'"\\]*"#),
        r#"(://[^/\s:@"\\]*:)[^/\s"\\]+@"#.to_owned(),
    ];
    regex(&alternatives.join("|"))
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is fixed")
}

impl<'de> Deserialize<'de> for Text {
    /// An index is binary, and what it holds is masked already.
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let wrap = if from.is_human_readable() { Self::new } else { Self };
        String::deserialize(from).map(wrap)
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return BTreeMap::deserialize(from).map(Self);
        }
        let mask = |(key, value): (Text, Option<Text>)| {
            let value = value.unwrap_or_default();
            let is_secret = SPARK_RULE.is_match(&key) || SPARK_RULE.is_match(&value) || OTHER_KEYS.is_match(&key);
            (key, if is_secret { Text(MASK.to_owned()) } else { value })
        };
        let pairs = Option::<BTreeMap<Text, Option<Text>>>::deserialize(from)?;
        Ok(Self(pairs.into_iter().flatten().map(mask).collect()))
    }
}

impl std::borrow::Borrow<str> for Text {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_value_goes_and_the_rest_stays() {
        for shape in [
            "jdbc:mysql://db/x?user=a&password=§&ssl=true",
            "app.py --db-password § --rows 5",
            "-Dfs.s3a.secret.key=§ -Dx=y",
            "fs.azure.account.key.a.blob.core.windows.net=§",
            "--conf fs.s3a.encryption.key=§ -Dssl.keystore.pass=§ fs.adl.oauth2.credential=§",
            "OPTIONS (user 'a', PASSWORD '§')",
            r#"{"api_key": "§", "b": 1}"#,
            "postgres://me:§@db:5432/x",
            "https://h/f?sv=1&sig=§",
            "redis://:§@h:6379",
            "run --token '§' --db_pwd § -password \"§\"",
            "password: § and secret = § and Map(password -> §)",
            "OPTIONS (PASSWORD \"§\")",
        ] {
            let masked = Text::new(shape.replace('§', "hunter2"));
            assert_eq!(*masked, shape.replace('§', MASK));
            assert_eq!(Text::new(masked.to_string()), masked);
        }
        for odd in ["mysql://u:p@hunter2@h/x", r"password='a\hunter2'", "password=*hunter2"] {
            assert!(!Text::new(odd.to_owned()).contains("hunter2"), "{odd}");
        }
        for harmless in ["(token#12 = abc)", "struct<password:string>", "Unexpected token: x", "spark://Worker@h:1"] {
            assert_eq!(&*Text::new(harmless.to_owned()), harmless);
        }
    }

    proptest! {
        #[test]
        fn masked_json_is_still_json(texts in prop::collection::vec(r#"(password|--token |://|[=:'"\\@ a,])*"#, 1..4)) {
            let masked = Text::of_json(&serde_json::to_string(&texts)?);
            prop_assert_eq!(serde_json::from_str::<Vec<String>>(&masked)?.len(), texts.len());
        }
    }
}
