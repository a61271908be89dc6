//! Every route, with each kind of caller.

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::{Howdah, Sandbox, http};

use crate::suite::{files_in, machine};

const ALLOWED: &str = "192.0.2.1";
const FOREIGN: &str = "198.51.100.1";

type Check<'a> = Box<dyn Fn() -> Result<()> + Sync + 'a>;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Rule {
    Address,
    AddressAndPeerToken,
    AddressOrWriter,
    Token,
    SigningIn,
}

/// As docs/api.md has it. A route that is added must be added here, by its whole path.
fn rule_of(path: &str) -> Option<Rule> {
    const OF_AMS: [&str; 15] = [
        "",
        "/containermetrics",
        "/metrics",
        "/metrics/aggregated",
        "/metrics/hosts",
        "/metrics/instance",
        "/metrics/instances",
        "/metrics/livenodes",
        "/metrics/metadata",
        "/metrics/summary",
        "/metrics/uuid",
        "/metrics/{instance}",
        "/metrics/{instance}/instance",
        "/metrics/{instance}/metadata",
        "/{*unknown}",
    ];
    const OF_PEOPLE: [&str; 9] = [
        "/",
        "/{*page}",
        "/assets/howdah.css",
        "/assets/howdah.js",
        "/api/sql",
        "/api/runs/{id}/explain",
        "/api/runs/{id}/export",
        "/api/tools/{name}",
        "/api/v1/{*path}",
    ];
    match path {
        "/-/ready" | "/-/healthy" | "/-/flush" | "/metrics" => Some(Rule::Address),
        "/-/peer" => Some(Rule::AddressAndPeerToken),
        "/prometheus/api/v1/write" => Some(Rule::AddressOrWriter),
        "/-/oidc/begin" | "/-/oidc/callback" | "/-/sign-out" => Some(Rule::SigningIn),
        _ if OF_PEOPLE.contains(&path) || path.starts_with("/prometheus/") => Some(Rule::Token),
        _ => OF_AMS.contains(&path.strip_prefix("/ws/v1/timeline")?.trim_end_matches('/')).then_some(Rule::Address),
    }
}

fn send(method: &str, url: &str, headers: &[(&str, &str)]) -> Result<http::Reply> {
    let body: &[u8] = if method == "POST" { br#"{"metrics":[]}"# } else { b"" };
    http::send(
        method,
        &url.replace(['{', '*', '}'], ""),
        &[headers, &[("Content-Type", "application/json")]].concat(),
        body,
    )
}

#[test]
fn every_route_admits_only_whom_its_rule_names() -> Result<()> {
    // A request to one of our own addresses comes from that address.
    Sandbox::enter()?.sh(&format!("ip address add {ALLOWED} dev lo; ip address add {FOREIGN} dev lo"))?;
    let mut howdah = machine()?;
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    let _server = howdah.serve("serve --listen 0.0.0.0:6188 --allow 192.0.2.0/24 --server-name alias.example.com")?;
    http::get("http://127.0.0.1:6188/ws/v1/timeline/metrics/livenodes", &[])?;
    let heartbeat = files_in(&howdah.path("data/archive/local/metrics/collectors"))?
        .into_values()
        .next()
        .context("no heartbeat")?;
    let peer_token =
        serde_json::from_slice::<Value>(&heartbeat)?["collector"]["token"].as_str().context("no token")?.to_owned();
    let [public, control] = web::paths();

    let mut checks = Vec::new();
    let peer_token = &*peer_token;
    for (path, method) in public.iter().flat_map(|path| ["GET", "POST"].map(|method| (path, method))) {
        let rule = rule_of(path).with_context(|| format!("{path} has no rule"))?;
        if rule == Rule::SigningIn {
            continue;
        }
        let own_token = if rule == Rule::AddressAndPeerToken { peer_token } else { Howdah::TOKEN };
        for address in ["127.0.0.1", ALLOWED, FOREIGN] {
            // A wrong token is answered slowly, so these are tried side by side.
            let check = move |token: Option<&str>| {
                let bearer = token.map(|token| format!("Bearer {token}"));
                let headers: Vec<_> = bearer.iter().map(|bearer| ("Authorization", &**bearer)).collect();
                let reply = send(method, &format!("http://{address}:6188{path}"), &headers)?;
                let expected = match rule {
                    Rule::Address | Rule::AddressAndPeerToken if address == FOREIGN => Some(403),
                    Rule::AddressOrWriter if address == FOREIGN && token != Some(own_token) => Some(403),
                    Rule::Token | Rule::AddressAndPeerToken if token != Some(own_token) => Some(401),
                    _ => None,
                };
                let refusal = Some(reply.status).filter(|status| [401, 403].contains(status));
                assert_eq!(refusal, expected, "{method} {path} from {address} with {token:?}: {}", reply.text);
                if rule == Rule::Token && expected.is_none() {
                    assert!(
                        reply.headers["content-security-policy"].to_str()?.starts_with("default-src 'none'"),
                        "{path}"
                    );
                }
                Ok(())
            };
            let tokens = [None, Some("wrong"), Some(""), Some(Howdah::TOKEN), Some(peer_token)];
            checks.extend(tokens.map(|token| Box::new(move || check(token)) as Check));
        }
        let bearer = format!("Bearer {own_token}");
        for (header, is_refused) in [
            (("Host", "rebound.example.org:6188"), true),
            (("Origin", "http://example.org"), true),
            (("Origin", "http://127.0.0.1:8080"), true),
            (("Sec-Fetch-Site", "cross-site"), true),
            (("Host", "Alias.example.com:6188"), false),
            (("Origin", "http://127.0.0.1:6188"), false),
        ] {
            let reply = send(method, &format!("http://127.0.0.1:6188{path}"), &[("Authorization", &bearer), header])?;
            assert_eq!(reply.status == 403, is_refused, "{method} {path} with {header:?}");
        }
    }
    for checks in checks.chunks(100) {
        std::thread::scope(|threads| {
            let running: Vec<_> = checks.iter().map(|check| threads.spawn(check)).collect();
            running.into_iter().try_for_each(|check| check.join().ok().context("a check has failed")?)
        })?;
    }
    let of_a_sink =
        send("POST", &format!("http://{ALLOWED}:6188/ws/v1/timeline/metrics"), &[("Host", "unknown.example.com")])?;
    assert_eq!(of_a_sink.status, 200);

    let state: Value = serde_json::from_slice(&std::fs::read(howdah.path("data/server.json"))?)?;
    let address = state["state"]["control_address"].as_str().context("no address")?;
    assert!(address.starts_with("127.0.0.1:") && !control.is_empty());
    for (path, method) in control.iter().flat_map(|path| ["GET", "POST"].map(|method| (path, method))) {
        for headers in [&[][..], &[Howdah::BEARER]] {
            assert_eq!(send(method, &format!("http://{address}{path}"), headers)?.status, 401, "{method} {path}");
        }
    }
    Ok(())
}
