//! Checks what a collector knows of this host: its clock, its name, and whether its apps still report.

use clock::Clock;
use monitor::{Hosts, Inspector};

use super::failure::Failure;
use crate::checks::checklist::Checklist;
use crate::host::names_match;

/// The collector gives its time in whole seconds, so a smaller skew cannot be told from the request's delay.
const MAX_SKEW_S: i64 = 5;
/// An app is silent if its newest point is older than this. Sinks hold points back for up to two minutes.
const MAX_SILENCE_S: i64 = 300;

pub async fn check(list: &mut Checklist, collector: &Inspector, host: &str, running_apps: &[String], clock: &Clock) {
    let url = collector.url();
    let hosts = match collector.known_hosts(clock).await {
        Ok(hosts) => hosts,
        Err(cause) => {
            let remedy = "start `howdah serve`, and check --collector here and --allow there";
            return list.fail(&format!("collector: {url} does not answer ({cause}); {remedy}"));
        }
    };
    list.pass(&format!("collector: {url}"));
    if let Some(skew_s) = hosts.skew_s {
        list.record("clock", check_skew(skew_s));
    }
    list.record("host name", check_aliases(&hosts, host));

    let mut apps = hosts.apps.get(host).cloned().unwrap_or_default();
    apps.extend(running_apps.iter().cloned());
    for app in apps {
        match collector.newest_ms(host, &app).await {
            Ok(newest_ms) => list.record("reports", check_silence(host, app, newest_ms, clock.now_ms())),
            Err(error) => list.fail(&format!("reports: {error}")),
        }
    }
}

fn check_skew(skew_s: i64) -> Result<String, Failure> {
    if skew_s.abs() > MAX_SKEW_S {
        let direction = if skew_s > 0 { "ahead of" } else { "behind" };
        return Err(Failure::ClockSkew { seconds: skew_s.abs(), direction });
    }
    Ok(format!("within {MAX_SKEW_S} s of the collector's"))
}

/// Fails if the collector also has this host under another spelling, which splits its metrics in two.
fn check_aliases(hosts: &Hosts, host: &str) -> Result<String, Failure> {
    match hosts.apps.keys().find(|name| *name != host && names_match(name, host)) {
        Some(alias) => Err(Failure::HostAlias { host: host.to_owned(), alias: alias.clone() }),
        None => Ok("the collector knows it in no other spelling".to_owned()),
    }
}

fn check_silence(host: &str, app: String, newest_ms: Option<i64>, now_ms: i64) -> Result<String, Failure> {
    let Some(newest_ms) = newest_ms else { return Err(Failure::UnknownApp { app, host: host.to_owned() }) };
    let silence_s = (now_ms - newest_ms) / 1000;
    if silence_s > MAX_SILENCE_S {
        return Err(Failure::SilentApp { app, minutes: silence_s / 60 });
    }
    Ok(format!("{app} reported {} s ago", silence_s.max(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_app_is_silent_after_five_minutes() {
        let check = |newest_ms, now_ms| check_silence("node1", "datanode".into(), newest_ms, now_ms);
        assert_eq!(check(Some(0), 300_000).unwrap(), "datanode reported 300 s ago");
        assert_eq!(check(Some(2000), 0).unwrap(), "datanode reported 0 s ago");
        assert!(matches!(check(Some(0), 301_000), Err(Failure::SilentApp { minutes: 5, .. })));
        assert!(matches!(check(None, 0), Err(Failure::UnknownApp { .. })));
    }
}
