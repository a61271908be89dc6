//! A shared server behind nginx, a provider of `OpenID Connect`, and a client of the Model Context Protocol.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Daemon, EventLog, Howdah, Spark, Tools, checkout, free_port, http, run};

use crate::suite::machine;

const LOGS: &str = "data/archive/local/sparklogs";

/// Starts nginx with the `location` block of the docs. `edit` may change it.
fn start_nginx(
    tools: &Tools,
    howdah: &Howdah,
    port: u16,
    upstream: &str,
    edit: impl Fn(&str) -> String,
) -> Result<Daemon> {
    let guide = std::fs::read_to_string(checkout("docs/access.md"))?;
    let block =
        guide.split("```nginx\n").nth(1).and_then(|rest| rest.split("```").next()).context("the guide has no nginx")?;
    let block = block.replace("http://127.0.0.1:6188", upstream).replace("/etc/nginx/", "");
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat();
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {} }} }}",
        edit(&block)
    );
    howdah.write("nginx/nginx.conf", config)?;
    howdah.write("nginx/users", "alice:{PLAIN}a\nbob:{PLAIN}b\n")?;
    let mut nginx = Command::new(tools.debian("nginx")?.join("usr/sbin/nginx"));
    nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(howdah.path("nginx"));
    let mut daemon = Daemon::start(&mut nginx, &howdah.path("nginx.log"))?;
    daemon.wait_for_port(port)?;
    Ok(daemon)
}

#[test]
fn behind_nginx_the_acls_of_a_real_job_hold_and_every_link_keeps_the_prefix() -> Result<()> {
    let (tools, mut howdah, port) = (Tools::install()?, machine()?, free_port()?);
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    let mut job = Spark::logging_to(&tools, &howdah.path(LOGS))?
        .submit(&["spark.acls.enable=true", "spark.ui.view.acls=alice"])?;
    job.shuffle(2)?;
    job.finish()?;
    let server =
        howdah.serve("serve --base-path howdah/ --trusted-user-header X-Forwarded-User --trusted-proxy 127.0.0.1")?;
    let upstream = &server.url;
    let _nginx = start_nginx(&tools, &howdah, port, upstream, str::to_owned)?;

    let [alice, bob] =
        ["Basic YWxpY2U6YQ==", "Basic Ym9iOmI="].map(|login| [("Authorization", login), ("X-Forwarded-User", "alice")]);
    let get = |path: &str, who: &[(&str, &str)]| http::get(&format!("http://127.0.0.1:{port}{path}"), who);
    let listed = get("/howdah/api/v1/applications", &alice)?.json()?;
    let id = listed[0]["id"].as_str().context("alice sees nothing")?;
    assert_eq!(get("/howdah/api/v1/applications", &bob)?.json()?, json!([]));
    assert_eq!(get("/howdah/", &alice[1..])?.status, 401);
    let flush = http::send("POST", &format!("http://127.0.0.1:{port}/howdah/-/flush"), &alice, b"")?;
    assert_eq!(flush.status, 403);

    let mut links = std::collections::BTreeSet::new();
    for page in ["/howdah/".to_owned(), format!("/howdah/clusters/local/applications/{id}")] {
        let html = get(&page, &alice)?.text;
        let values = ["href=\"", "src=\"", "action=\""].into_iter().flat_map(|start| html.split(start).skip(1));
        links.extend(
            values
                .filter_map(|rest| rest.split('"').next())
                .filter(|link| link.starts_with('/'))
                .map(|link| link.replace("&#38;", "&")),
        );
    }
    assert!(links.len() > 10, "{links:?}");
    for link in links {
        assert!(link.starts_with("/howdah/") && get(&link, &alice)?.status == 200, "{link}");
    }
    let moved = get(&format!("/howdah/history/{id}/jobs"), &alice)?;
    assert!(moved.headers["location"].to_str()?.starts_with("/howdah/clusters/"));
    for address in [upstream, &format!("{upstream}/howdah")] {
        assert!(howdah.run(&format!("explain {id} --server {address}"))?.contains(id));
    }
    Ok(())
}

#[test]
fn a_browser_signs_in_through_a_provider_and_sees_what_its_groups_may() -> Result<()> {
    let (tools, howdah, [port, provider_port]) = (Tools::install()?, machine()?, [free_port()?, free_port()?]);
    Tools::require("chromium", "chromium")?;
    for team in ["alice", "bob"] {
        let mut log = EventLog::start(team, &format!("job of {team}"), "worker1", 1_700_000_000_000);
        log.add(
            "EnvironmentUpdate",
            json!({ "Spark Properties": { "spark.ui.view.acls.groups": format!("{team}-team") } }),
        );
        howdah.write(&format!("{LOGS}/{team}"), log.end())?;
    }
    // The provider has another host name, so that the way back from it is a request from another site.
    let public_url = format!("http://localhost:{port}/howdah");
    let mut node = tools.node_with("oidc-provider", "9.16.1")?;
    node.args(["--input-type=module", "--eval", &std::fs::read_to_string(checkout("xtask/node/oidc_provider.mjs"))?]);
    node.env("PORT", provider_port.to_string()).env("CLIENT_SECRET", "hunter3");
    node.env("REDIRECT_URL", format!("{public_url}/-/oidc/callback"));
    howdah.write("secret", "hunter3\r\n")?;
    let server = howdah.serve(&format!(
        "serve --public-url {public_url} --oidc-issuer http://127.0.0.1:{provider_port} --oidc-client-id howdah --oidc-client-secret-file secret"
    ))?;
    assert_eq!(http::get(&format!("{}/-/oidc/begin", server.url), &[])?.status, 503);
    let mut provider = Daemon::start(&mut node, &howdah.path("provider.log"))?;
    provider.wait_for_port(provider_port)?;
    // This proxy signs nobody in, and removes the prefix itself.
    let upstream = format!("{}/", server.url);
    let _nginx = start_nginx(&tools, &howdah, port, &upstream, |block| {
        block.lines().filter(|line| !line.contains("auth_basic")).collect()
    })?;

    let wanted = format!("{public_url}/applications?q=job");
    let shown: Value = serde_json::from_str(&run(tools.script("sign_in.py").args([&wanted, "alice"]))?)?;
    let text = shown["text"].as_str().unwrap_or_default();
    assert!(shown["url"] == wanted && shown["is_styled"] == true, "{shown}");
    assert!(text.contains("job of alice") && text.contains("Sign out user alice") && !text.contains("bob"), "{text}");

    // A code counts only in the browser that has begun the sign-in, and only if the provider knows it.
    let begun = http::get(&format!("{}/-/oidc/begin?next=//example.org", server.url), &[])?;
    let cookie = begun.headers["set-cookie"].to_str()?.split(';').next().unwrap_or_default();
    let state = begun.headers["location"]
        .to_str()?
        .split("state=")
        .nth(1)
        .and_then(|rest| rest.split('&').next())
        .context("no state")?;
    for (cookie, state) in [("", state), (cookie, "other"), (cookie, state)] {
        let reply =
            http::get(&format!("{}/-/oidc/callback?code=hunter4&state={state}", server.url), &[("Cookie", cookie)])?;
        assert!(reply.status == 403 && !format!("{:?}", reply.headers).contains("session"), "{reply:?}");
    }
    let logged = std::fs::read_to_string(howdah.path("data/access.log"))? + &server.daemon.output();
    assert!(logged.contains("user alice") && !logged.contains("hunter") && !logged.contains("code="), "{logged}");
    Ok(())
}

#[test]
fn a_real_mcp_client_uses_every_tool_over_a_server_an_archive_and_a_folder() -> Result<()> {
    let (tools, mut howdah) = (Tools::install()?, machine()?);
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    let now = chrono::Utc::now();
    let [first, second] = ["application_1700000000000_0001", "application_1700000000000_0002"];
    for (id, hours_ago, tasks) in [(first, 2, 5), (second, 1, 2000)] {
        let mut log = EventLog::start(id, "nightly", "worker1", now.timestamp_millis() - hours_ago * 3_600_000);
        log.run_job(tasks, &json!({}));
        howdah.write(&format!("{LOGS}/{id}"), log.end())?;
    }
    let stderr = format!("data/archive/local/logs/worker1/{second}/container_1700000000000_0002_01_000001/stderr");
    howdah.write(&stderr, "fine\nERROR with password=hunter3\n")?;
    let mut server = howdah.serve("serve --show-logs")?;
    let series = json!({ "metricname": "load_one", "appid": "HOST", "hostname": "worker1", "metrics": { now.timestamp_millis().to_string(): 7.5 } });
    http::post(&server.metrics_url(), &json!({ "metrics": [series] }).to_string())?.json()?;

    let calls = json!([
        ["list_runs", { "limit": 1 }],
        ["explain", { "application": second }],
        ["compare", { "application": second, "against": first }],
        ["sql", { "query": "SELECT * FROM tasks" }],
        ["explain", { "application": "unknown" }],
        ["search_logs", { "application": second, "text": "error" }],
        ["promql", { "query": "load_one" }],
    ]);
    let check = |flags: &str, has_archive: bool| {
        let mcp = howdah.command(&format!("mcp {flags}"));
        let mut client = tools.script("mcp_client.py");
        client
            .env_clear()
            .envs(mcp.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(howdah.path(""));
        let output: Value =
            serde_json::from_str(&run(client.arg(calls.to_string()).arg(mcp.get_program()).args(mcp.get_args()))?)?;
        let listed = output["tools"].as_array().context("no tools")?;
        assert_eq!(
            json!(listed.iter().map(|tool| &tool["name"]).collect::<Vec<_>>()),
            json!(["list_runs", "explain", "compare", "search_logs", "sql", "promql"])
        );
        assert!(listed.iter().all(|tool| tool["annotations"]["readOnlyHint"] == true));
        let text = |call: usize| output["answers"][call]["content"][0]["text"].as_str().unwrap_or_default();
        let answer =
            |call| serde_json::from_str::<Value>(text(call)).with_context(|| format!("{flags}: {}", text(call)));
        assert_eq!(json!([answer(0)?["total"], answer(0)?["runs"][0]["application"]]), json!([2, second]));
        assert_eq!(answer(1)?["baseline"], json!([first]));
        assert_eq!(answer(2)?["verdict"], "slower");
        assert!(answer(3)?["total"] == 2005 && answer(3)?["truncated"].is_string() && text(3).len() <= 24_000);
        assert!(output["answers"][4]["isError"] == true && text(4).contains("unknown app"));
        if has_archive {
            assert!(answer(5)?["lines"][0]["line"] == 2 && !text(5).contains("hunter3"));
            assert_eq!(answer(6)?["data"]["result"][0]["value"][1], "7.5");
        } else {
            assert!(output["answers"][5]["isError"] == true && output["answers"][6]["isError"] == true);
        }
        anyhow::Ok(())
    };
    check(&format!("--server {}", server.url), true)?;
    server.daemon.stop()?;
    check("--archive data/archive", true)?;
    check(&format!("--history {LOGS}"), false)
}
