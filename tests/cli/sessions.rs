//! Signing in, the sessions that follow, and what a server shows without them.

use anyhow::{Context, Result};
use xtask::{Howdah, Running, http};

use crate::suite::machine;

const FORM: (&str, &str) = ("Content-Type", "application/x-www-form-urlencoded");

fn machine_with_token() -> Result<Howdah> {
    let mut howdah = machine()?;
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    Ok(howdah)
}

/// The `name=value` of the first cookie that `reply` sets.
fn cookie_of(reply: &http::Reply) -> Result<String> {
    let header = reply.headers.get("set-cookie").context("it sets no cookie")?.to_str()?;
    Ok(header.split(';').next().unwrap_or_default().to_owned())
}

fn follow_link(server: &Running, headers: &[(&str, &str)]) -> Result<http::Reply> {
    http::get(&format!("{}/?token={}", server.url, Howdah::TOKEN), headers)
}

#[test]
fn the_cookie_is_a_random_session_that_is_no_token_and_ends_with_the_server() -> Result<()> {
    let howdah = machine_with_token()?;
    let mut server = howdah.serve("serve")?;
    let reply = follow_link(&server, &[])?;
    let header = reply.headers["set-cookie"].to_str()?;
    assert!(["HttpOnly", "SameSite=Lax", "Max-Age=43200"].iter().all(|part| header.contains(part)), "{header}");
    let cookie = cookie_of(&reply)?;
    assert!(!cookie.contains("hunter2") && cookie != cookie_of(&follow_link(&server, &[])?)?, "{cookie}");

    let url = server.url.clone();
    let status = |path: &str, headers: &[(&str, &str)]| anyhow::Ok(http::get(&format!("{url}{path}"), headers)?.status);
    assert_eq!(status("/", &[("Cookie", &format!("other=1; {cookie}"))])?, 200);
    let query = http::send("POST", &format!("{url}/api/sql"), &[("Cookie", &cookie), FORM], b"SELECT 7")?;
    assert_eq!(query.json()?["rows"][0][0], 7);
    let (name, id) = cookie.split_once('=').context("it has no value")?;
    assert_eq!(status("/", &[("Authorization", &format!("Bearer {id}"))])?, 401);
    assert_eq!(status(&format!("/?token={id}"), &[])?, 401);
    assert_eq!(status("/", &[("Cookie", &format!("{name}={}", Howdah::TOKEN))])?, 401);

    let old_name = name.replace("session", "token");
    let old_cookie = format!("{old_name}={}", Howdah::TOKEN);
    assert_eq!(status("/", &[("Cookie", &old_cookie)])?, 401);
    let reply = follow_link(&server, &[("Cookie", &old_cookie)])?;
    let deletion = reply.headers.get_all("set-cookie").iter().nth(1).context("the old cookie stays")?.to_str()?;
    assert!(deletion.starts_with(&format!("{old_name}=;")) && deletion.contains("Max-Age=0"), "{deletion}");

    server.daemon.stop()?;
    let _restarted = howdah.serve(&format!("serve --listen {}", url.trim_start_matches("http://")))?;
    assert_eq!(status("/", &[("Cookie", &cookie)])?, 401);
    Ok(())
}

#[test]
fn the_form_and_a_link_both_return_to_the_address_that_was_asked_for() -> Result<()> {
    let howdah = machine_with_token()?;
    let server = howdah.serve("serve")?;
    let address = "/applications?q=a%26b&status=failed";
    let url = format!("{}{address}", server.url);
    let page = http::get(&url, &[])?;
    assert!(page.status == 401 && page.text.contains(r#"<form method="post">"#), "{page:?}");

    let post = |url: &str, token: &str| http::send("POST", url, &[FORM], format!("token={token}").as_bytes());
    let refused = post(&url, "hunter2")?;
    assert!(refused.status == 401 && refused.text.contains("nor a named one"), "{refused:?}");
    assert!(!refused.headers.contains_key("set-cookie") && !refused.text.contains("hunter2"));

    for reply in [
        post(&url, &format!("{}+", Howdah::TOKEN))?,
        post(&format!("{}/{address}&token=old", server.url), Howdah::TOKEN)?,
        http::get(&format!("{url}&token={}", Howdah::TOKEN), &[])?,
        http::get(&format!("{url}?token={}", Howdah::TOKEN), &[])?,
    ] {
        assert_eq!((reply.status, reply.headers["location"].to_str()?), (303, address));
        assert_eq!(http::get(&url, &[("Cookie", &cookie_of(&reply)?)])?.status, 200);
    }
    Ok(())
}

#[test]
fn a_short_token_stops_the_start() -> Result<()> {
    let mut howdah = machine()?;
    for token in ["x", &Howdah::TOKEN[..31]] {
        howdah.set("HOWDAH_TOKEN", token);
        for command in ["serve", "up", "demo", "open ."] {
            howdah.refuses(command, &["HOWDAH_TOKEN", "at least 32 characters"])?;
        }
    }
    howdah.set("HOWDAH_TOKEN", &Howdah::TOKEN[..32]);
    howdah.serve("serve").map(drop)
}

#[test]
fn a_viewer_shows_only_its_health_without_the_token() -> Result<()> {
    let howdah = machine_with_token()?;
    let mut collector = howdah.serve("serve")?;
    http::post(&collector.metrics_url(), &crate::series("app", "m", &[(crate::now_ms(), 7.0)]))?.json()?;
    assert!(collector.daemon.stop()?.success());

    let viewer = howdah.serve("serve --read-only")?;
    let [paths, _] = web::paths();
    // The routes that begin and end a session are open to all, and show nothing.
    for path in paths.into_iter().filter(|path| !path.starts_with("/-/oidc/") && path != "/-/sign-out") {
        let url = format!("{}{}", viewer.url, path.replace(['{', '*', '}'], ""));
        if ["/-/ready", "/-/healthy"].contains(&&*path) {
            assert_eq!(http::get(&url, &[])?.status, 200, "{path}");
        } else {
            assert_eq!([http::get(&url, &[])?.status, http::post(&url, "{}")?.status], [401, 401], "{path}");
        }
    }
    assert_eq!(viewer.points("app", "m")?.len(), 1);
    // These are `grafana:` with the tests' token, and with `wrong`.
    let as_password = |encoded: &str| {
        http::get(&format!("{}/metrics", viewer.url), &[("Authorization", &format!("Basic {encoded}"))])
    };
    assert_eq!(as_password("Z3JhZmFuYTpodW50ZXIyLWlzLXRoZS10b2tlbi1vZi1hbGwtdGVzdHM=")?.status, 200);
    assert_eq!(as_password("Z3JhZmFuYTp3cm9uZw==")?.status, 401);
    Ok(())
}
