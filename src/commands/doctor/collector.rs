//! What a collector knows of this host: its clock, its names, and whether its apps still report.

use anyhow::{bail, ensure};
use chrono::Utc;
use monitor::{Hosts, Inspector};

use crate::checklist::Checklist;

/// The collector tells its time in whole seconds.
const MAX_SKEW_S: i64 = 5;
/// Sinks hold points back for up to two minutes.
const MAX_SILENCE_S: i64 = 300;

pub async fn check(list: &mut Checklist, collector: &Inspector, host: &str, running_apps: &[String]) {
    let url = collector.url();
    let hosts = match collector.hosts().await {
        Ok(hosts) => hosts,
        Err(cause) => {
            return list.fail(&format!(
                "collector: {url} does not answer ({cause}); start `howdah serve`, and check --collector here and --allow there"
            ));
        }
    };
    list.pass(&format!("collector: {url}"));
    if let Some(skew_s) = hosts.skew_s {
        list.note("clock", check_clock(skew_s));
    }
    list.note("host name", check_spelling(&hosts, host));

    let mut apps = hosts.apps.get(host).cloned().unwrap_or_default();
    apps.extend(running_apps.iter().cloned());
    for app in apps {
        list.note("reports", check_app(collector, host, &app).await);
    }
}

fn check_clock(skew_s: i64) -> anyhow::Result<String> {
    let side = if skew_s > 0 { "ahead of" } else { "behind" };
    ensure!(skew_s.abs() <= MAX_SKEW_S, "it is {} s {side} the collector's; run chrony or NTP on both", skew_s.abs());
    Ok(format!("within {MAX_SKEW_S} s of the collector's"))
}

/// Two full names with the same first part are two hosts.
fn check_spelling(hosts: &Hosts, host: &str) -> anyhow::Result<String> {
    let is_short_for =
        |short: &str, full: &str| full.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case(short));
    let is_alias = |name: &&String| {
        *name != host && (name.eq_ignore_ascii_case(host) || is_short_for(name, host) || is_short_for(host, name))
    };
    if let Some(alias) = hosts.apps.keys().find(is_alias) {
        bail!(
            "the collector knows {host} as {alias} too; give --hostname and the sinks' slave.host.name the same name"
        );
    }
    Ok("the collector knows it in no other spelling".to_owned())
}

async fn check_app(collector: &Inspector, host: &str, app: &str) -> anyhow::Result<String> {
    let silence_s =
        collector.newest_ms(host, app).await?.map(|newest_ms| (Utc::now().timestamp_millis() - newest_ms) / 1000);
    let remedy = "start the agent, or check the collector's address in the daemon's hadoop-metrics2.properties";
    match silence_s {
        Some(seconds) if seconds <= MAX_SILENCE_S => Ok(format!("{app} reported {} s ago", seconds.max(0))),
        Some(seconds) => bail!("{app} has been silent for {} minutes; unless it was retired, {remedy}", seconds / 60),
        None => bail!("the collector has no point of {app} on {host}; {remedy}"),
    }
}
