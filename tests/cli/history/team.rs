//! Named tokens, signed-in users and Spark's ACLs, on every route.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Howdah, http, wait_for};

use super::run::{Run, task};
use super::{HOUR_MS, Site};
use crate::suite::files_in;

const FLAGS: &str = "--show-logs --raw-logs --trusted-user-header X-User --trusted-groups-header X-Groups \
    --trusted-proxy 127.0.0.1/32 --admin-groups operators";
const HIDDEN: &str = "application_1700000000000_0777";
const OPEN: &str = "application_1700000000000_0002";
const HIDDEN_CONTAINER: &str = "container_1700000000000_0777_01_000001";
/// None of these may reach a caller whom the ACLs leave out, unless that caller has asked for it by name.
const MARKS: [&str; 2] = ["0777", "classified"];

type Headers = Vec<(&'static str, String)>;

/// Two runs of one workload. Only `carol`, the group `auditors` and the owner may see the earlier.
fn site(more_flags: &str) -> Result<Site> {
    let site = Site::start(&format!("{FLAGS} {more_flags}"))?;
    let acls = json!({
        "spark.acls.enable": "true", "spark.ui.view.acls": "carol", "spark.ui.view.acls.groups": "auditors",
        // The line of these settings is longer than the list usually reads.
        "spark.note": "classified ".repeat(30_000),
    });
    for (id, hours_ago, settings) in [(HIDDEN, 3, acls), (OPEN, 2, json!({}))] {
        let mut run = Run::start(id, "nightly", crate::now_ms() - hours_ago * HOUR_MS, 1, &settings);
        run.job(&[task(1000)]);
        site.add(id, run.log.end())?;
    }
    site.add("application_1700000000000_0777_2", "classified, and no event log")?;
    let logs = "data/archive/local/logs/worker1";
    site.howdah.write(&format!("{logs}/{HIDDEN}/{HIDDEN_CONTAINER}/stderr"), "classified words\n")?;
    site.howdah.write(&format!("{logs}/nodemanager.log"), "classified launch\n")?;
    let report = json!([{ "containerId": HIDDEN_CONTAINER, "hostName": "worker1", "startTime": crate::now_ms() }]);
    http::post(&format!("{}/ws/v1/timeline/containermetrics", site.server.url), &report.to_string())?.json()?;
    Ok(site)
}

fn token(site: &Site, words: &str) -> Result<Headers> {
    Ok(vec![("Authorization", format!("Bearer {}", site.howdah.run(&format!("token create {words}"))?.trim()))])
}

fn user(name: &str, groups: &str) -> Headers {
    vec![("X-User", name.into()), ("X-Groups", groups.into())]
}

fn ask(site: &Site, who: &Headers, path: &str, body: Option<&str>) -> Result<http::Reply> {
    let mut headers: Vec<_> = who.iter().map(|(name, value)| (*name, &**value)).collect();
    headers.push(("Content-Type", "application/json"));
    let method = if body.is_some() { "POST" } else { "GET" };
    http::send(method, &format!("{}{path}", site.server.url), &headers, body.unwrap_or_default().as_bytes())
}

#[test]
fn every_route_holds_every_caller_to_its_role() -> Result<()> {
    let site = site("")?;
    // Each caller, whether it may read, and whether it may write.
    let callers = [
        (vec![("Authorization", Howdah::BEARER.1.to_owned())], true, true),
        (token(&site, "chief --role admin")?, true, true),
        (token(&site, "grafana --role read")?, true, false),
        (token(&site, "prometheus --role WRITE")?, false, true),
        (user("bob", ""), true, false),
        (user("olga", "staff, operators"), true, true),
    ];
    let [public, _] = web::paths();
    let is_without_roles = |path: &str| path.starts_with("/-/") && path != "/-/flush";
    for path in public.iter().filter(|path| !is_without_roles(path)) {
        let takes_posts =
            path.starts_with("/ws/") || ["/-/flush", "/metrics", "/prometheus/api/v1/write"].contains(&&**path);
        for (who, may_read, may_write) in &callers {
            for body in [None, Some(r#"{"metrics":[]}"#)] {
                let status = ask(&site, who, &path.replace(['{', '*', '}'], ""), body)?.status;
                let is_allowed = if takes_posts && body.is_some() { may_write } else { may_read };
                assert!(status != 401 && (status == 403) != *is_allowed, "{path} with {body:?} gives {who:?} {status}");
            }
        }
    }
    for (who, may_read, may_write) in &callers {
        for raw in [format!("/api/v1/applications/{OPEN}/logs"), "/clusters/local/logs/worker1/nodemanager.log".into()]
        {
            assert_eq!(
                ask(&site, who, &raw, None)?.status,
                if *may_read && *may_write { 200 } else { 403 },
                "{raw} {who:?}"
            );
        }
    }
    Ok(())
}

/// Requests that tell of the hidden application, if the caller may see it.
fn requests() -> Vec<(String, Option<String>)> {
    let page = |id: &str, rest: &str| format!("/clusters/local/applications/{id}{rest}");
    let log = format!("/logs/worker1/{HIDDEN}/{HIDDEN_CONTAINER}/stderr");
    let mut gets = vec![
        page(HIDDEN, ""),
        page(HIDDEN, "/environment"),
        page(HIDDEN, &log),
        page(OPEN, &format!("/compare?against={HIDDEN}")),
        format!("/api/runs/{OPEN}/explain"),
        format!("/api/runs/{OPEN}/explain?against={HIDDEN}"),
        format!("/api/runs/{HIDDEN}/explain"),
        format!("/api/runs/{HIDDEN}/export"),
        format!("/api/v1/applications/{HIDDEN}/environment"),
    ];
    let lists =
        ["/", "/applications?q=nightly", "/workload?name=nightly", "/api/v1/applications", "/sql?q=SELECT+*+FROM+jobs"];
    gets.extend(lists.map(String::from));
    let tables = ["applications", "jobs", "stages", "tasks", "executors", "settings", "container_metrics"];
    let queries = tables.map(|table| ("/api/sql".to_owned(), Some(format!("SELECT * FROM {table}"))));
    let tools = [
        ("list_runs", json!({})),
        ("explain", json!({ "application": OPEN })),
        ("compare", json!({ "application": OPEN, "against": HIDDEN })),
        ("search_logs", json!({ "application": HIDDEN, "text": "words" })),
        ("sql", json!({ "query": "SELECT * FROM jobs" })),
    ];
    let tools = tools.map(|(name, arguments)| (format!("/api/tools/{name}"), Some(arguments.to_string())));
    gets.into_iter().map(|path| (path, None)).chain(queries).chain(tools).collect()
}

#[test]
fn sparks_acls_hold_in_every_place() -> Result<()> {
    let site = site("")?;
    let admitted = [
        user("carol", ""),
        user("hadoop", ""),
        user("dave", "auditors"),
        user("olga", "operators"),
        token(&site, "carol --role read")?,
        token(&site, "airflow --role read --all-applications")?,
    ];
    let left_out = [user("bob", "staff"), token(&site, "grafana --role read")?];
    let tells = |reply: &http::Reply| MARKS.iter().any(|mark| reply.text.contains(mark));
    for (path, body) in requests() {
        for who in &admitted {
            let reply = ask(&site, who, &path, body.as_deref())?;
            assert!(reply.status == 200 && tells(&reply), "{path} {body:?} {who:?}: {}", reply.text);
        }
        for who in &left_out {
            let reply = ask(&site, who, &path, body.as_deref())?;
            if !format!("{path}{body:?}").contains(HIDDEN) {
                assert!(reply.status == 200 && !tells(&reply), "{path} {body:?} {who:?}: {}", reply.text);
                continue;
            }
            // A hidden application is refused in the very words of one that does not exist.
            let other = |text: &str| text.replace("0777", "0888");
            let unknown = ask(&site, who, &other(&path), body.as_deref().map(other).as_deref())?;
            assert_eq!((reply.status, other(&reply.text)), (404, unknown.text), "{path} {body:?} {who:?}");
        }
    }

    // An application that is visible is no way to the logs of others.
    let bob = &left_out[0];
    let detour = format!("worker1/container_1700000000000_0002_01_000001%2F..%2F{HIDDEN}/{HIDDEN_CONTAINER}/stderr");
    assert_eq!(ask(&site, bob, &format!("/clusters/local/applications/{OPEN}/logs/{detour}"), None)?.status, 404);
    for log in [format!("worker1/{HIDDEN}/{HIDDEN_CONTAINER}/stderr"), "worker1/nodemanager.log".into()] {
        let path = format!("/clusters/local/applications/{OPEN}/logs/{log}");
        assert_eq!([ask(&site, bob, &path, None)?.status, site.get(&path)?.status], [404, 200], "{log}");
    }
    for path in ["/clusters", "/clusters/local", "/applications", &format!("/clusters/local/applications/{OPEN}/logs")]
    {
        assert!(!tells(&ask(&site, bob, path, None)?), "{path}");
    }
    site.howdah.write("of-bob.zip", ask(&site, bob, &format!("/api/runs/{OPEN}/export"), None)?.bytes)?;
    let explained: Value = serde_json::from_str(&site.howdah.run("explain of-bob.zip --format json")?)?;
    assert_eq!((&explained["application"], &explained["baseline"]), (&json!(OPEN), &json!([])));

    // The ACLs outlive the logs' first reading, in the summaries of a closed cluster.
    let Site { mut server, howdah } = site;
    server.daemon.stop()?;
    howdah.run("compact --all-clusters")?;
    let site = Site { server: howdah.serve(&format!("serve --read-only {FLAGS}"))?, howdah };
    let count = |site: &Site, who: &Headers| {
        anyhow::Ok(ask(site, who, "/api/sql", Some("SELECT count(*) FROM jobs"))?.json()?["rows"][0][0].take())
    };
    assert_eq!([count(&site, bob)?, count(&site, &admitted[0])?], [1, 2]);
    let site = site.restart(&format!("serve --read-only --strict-acls {FLAGS}"))?;
    assert_eq!([count(&site, bob)?, count(&site, &admitted[0])?, count(&site, &admitted[1])?], [0, 1, 2]);
    Ok(())
}

#[test]
fn a_run_whose_settings_are_damaged_is_its_owners_alone() -> Result<()> {
    let site = Site::start(FLAGS)?;
    let log =
        Run::start(HIDDEN, "nightly", crate::now_ms(), 1, &json!({ "a": "b", "spark.acls.enable": "true" })).log.end();
    site.add(HIDDEN, log.replace(r#""spark.acls.enable":"true"}"#, ""))?;
    let path = format!("/api/v1/applications/{HIDDEN}");
    assert_eq!(
        [ask(&site, &user("bob", ""), &path, None)?.status, ask(&site, &user("hadoop", ""), &path, None)?.status],
        [404, 200]
    );
    Ok(())
}

#[test]
fn a_token_is_stored_hashed_and_its_revocation_ends_its_sessions() -> Result<()> {
    let site = Site::start("")?;
    let reader = token(&site, "ann --role read")?;
    let writer = token(&site, "agents --role write")?;
    let secret = reader[0].1.trim_start_matches("Bearer ");
    site.howdah.refuses("token create Ann --role admin", &["ann", "already"])?;
    site.howdah.refuses("token create a/b --role admin", &["name"])?;
    site.howdah.refuses("token revoke nobody", &["no token"])?;
    let listed = site.howdah.run("token list")?;
    assert!(listed.starts_with("ann     read ") && listed.contains("agents  write"), "{listed}");

    let signed_in = ask(&site, &vec![], &format!("/applications?token={secret}"), None)?;
    let cookie = signed_in.headers["set-cookie"].to_str()?.split(';').next().context("no cookie")?;
    let session = vec![("Cookie", cookie.to_owned())];
    assert!(ask(&site, &session, "/applications?q=password%3Dhunter3", None)?.text.contains("Sign out token ann"));
    assert_eq!(ask(&site, &reader, "/api/sql", Some("SELECT 'secret=hunter4', 17"))?.status, 200);
    assert_eq!(ask(&site, &vec![], &format!("/?token={}", &writer[0].1[7..]), None)?.status, 401);
    for _ in 0..6 {
        assert_eq!(ask(&site, &vec![("Authorization", "Bearer hunter5".into())], "/", None)?.status, 401);
    }
    assert_eq!(ask(&site, &reader, "/", None)?.status, 200);

    assert_eq!(ask(&site, &reader, &format!("/applications?q={secret}"), None)?.status, 200);
    site.howdah.run("token revoke ANN")?;
    wait_for("the revocation", || Ok(ask(&site, &reader, "/", None)?.status == 401))?;
    assert_eq!(ask(&site, &session, "/", None)?.status, 401);
    assert_eq!(ask(&site, &reader, "/ws/v1/timeline/metrics/hosts", None)?.status, 401);
    assert_eq!(ask(&site, &writer, "/-/flush", Some(""))?.status, 200);

    let files = files_in(&site.howdah.path("data"))?;
    for (name, bytes) in &files {
        let text = String::from_utf8_lossy(bytes);
        assert!(
            ![secret, &writer[0].1[7..], &cookie[cookie.len() - 32..], "hunter"]
                .iter()
                .any(|secret| text.contains(secret)),
            "{name}"
        );
    }
    let lines: Vec<Value> =
        String::from_utf8_lossy(&files["access.log"]).lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let query = lines.iter().find(|line| line["address"] == "/api/sql").context("the query is not logged")?;
    assert!(query["caller"] == "token ann" && query["query"].to_string().contains("SELECT"), "{query}");
    assert!(lines.iter().any(|line| line["caller"].is_null() && line["status"] == 401));

    // A file that cannot be read admits nobody but the administrator.
    site.howdah.write("data/tokens.json", "{")?;
    wait_for("the refusal", || Ok(ask(&site, &writer, "/-/flush", Some(""))?.status == 401))?;
    site.page("/", &[])?;
    site.howdah.refuses("token create new --role read", &["tokens.json", "damaged"])
}

#[test]
fn only_the_trusted_proxy_names_a_user() -> Result<()> {
    let site = Site::start("--trusted-user-header X-User --trusted-proxy 192.0.2.1/32")?;
    assert_eq!(ask(&site, &user("bob", ""), "/", None)?.status, 401);
    site.howdah.refuses("serve --trusted-user-header X-User", &["--trusted-proxy"])?;
    site.howdah.refuses("serve --oidc-issuer http://example.com --oidc-client-id a", &["https://"])?;
    let site = site.restart(&format!("serve {FLAGS}"))?;
    for (who, status) in
        [(user("bob", ""), 200), (user("", ""), 401), ([user("bob", ""), user("eve", "")].concat(), 401)]
    {
        assert_eq!(ask(&site, &who, "/", None)?.status, status, "{who:?}");
    }
    Ok(())
}
