//! The page and its token.

use std::os::unix::fs::PermissionsExt;

use anyhow::Result;
use xtask::http;

use crate::suite::machine;

#[test]
#[cfg(target_os = "linux")]
fn up_needs_no_settings_and_prints_a_link_to_this_hosts_charts() -> Result<()> {
    let mut howdah = machine()?;
    howdah.unset("HOWDAH_DATA");
    let mut up = howdah.serve("up")?;
    let output = up.daemon.output();
    let link = output.lines().find_map(|line| line.strip_prefix("Open ")).unwrap_or_default();
    let redirect = http::get(link, &[])?;
    assert_eq!((redirect.status, redirect.headers["location"].to_str()?), (303, "/"));
    let cookie = redirect.headers["set-cookie"].to_str()?;
    assert!(cookie.contains("HttpOnly"), "{cookie}");

    let page = || http::get(&up.url, &[("Cookie", cookie.split(';').next().unwrap_or_default())]);
    xtask::wait_for("the charts", || Ok(page()?.text.matches("<path").count() >= 12))?;
    assert!(up.daemon.stop()?.success());
    assert!(
        howdah.path(".local/state/howdah/archive/local/metrics/points/_delta_log/00000000000000000001.json").exists()
    );
    Ok(())
}

#[test]
fn the_page_gives_401_without_the_token() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("serve")?;
    let token = std::fs::read_to_string(howdah.path("data/token"))?.trim().to_owned();
    for path in ["/", "/assets/howdah.js", "/unknown", "/?token=wrong", "/?token="] {
        for headers in [&[][..], &[("Authorization", "Bearer wrong")], &[("Authorization", "Bearer ")]] {
            assert_eq!(http::get(&format!("{}{path}", server.url), headers)?.status, 401, "{path}");
        }
    }
    assert_eq!(http::get(&server.url, &[("Authorization", &format!("Bearer {token}"))])?.status, 200);
    assert!(!server.daemon.output().contains(&token));
    for (path, mode) in [("data/token", 0o600), ("data", 0o700), ("data/archive/local", 0o700)] {
        assert_eq!(howdah.path(path).metadata()?.permissions().mode() & 0o777, mode, "{path}");
    }

    drop(server);
    let restarted = howdah.serve("serve")?;
    let redirect = http::get(&format!("{}//elsewhere/?span=1h&token={token}", restarted.url), &[])?;
    assert_eq!(redirect.headers["location"], "/elsewhere/?span=1h");
    Ok(())
}

#[test]
fn a_hosts_name_stays_text() -> Result<()> {
    let mut howdah = machine()?;
    let token = format!("my;{}", xtask::Howdah::TOKEN);
    howdah.set("HOWDAH_TOKEN", &token);
    let server = howdah.serve("serve --retention raw=100years")?;
    let body = crate::series("HOST", "cpu_user", &[(1_700_000_000_000, 7.0)])
        .replace(xtask::Howdah::HOST, "<script>x</script>");
    http::post(&server.metrics_url(), &body)?.json()?;
    let page = http::get(&server.url, &[("Authorization", &format!("Bearer {token}"))])?.text;
    assert!(page.contains(">7 %<") && page.contains("to 2023-11-14 22:13:20 UTC"), "{page}");
    assert!(!page.contains("<script>x") && !server.daemon.output().contains(&token));
    Ok(())
}
