//! Rules, without an Alertmanager. The end-to-end tests have a real one.

use anyhow::Result;
use serde_json::json;
use xtask::{Howdah, checkout, free_port, http, wait_for};

use super::{labelled, machine, write};
use crate::{now_ms, series};

#[test]
fn the_shipped_rules_fire_and_an_alertmanager_that_is_away_is_reported() -> Result<()> {
    let howdah = machine()?;
    let shipped = std::fs::read_to_string(checkout("packaging/rules.yml"))?;
    let hasty: Vec<&str> = shipped.lines().filter(|line| !line.contains("for: ")).collect();
    howdah.write("rules.yml", hasty.join("\n").replace("    rules:", "    interval: 200ms\n    rules:"))?;
    let server = howdah.serve(&format!("serve --rules rules.yml --alertmanager 127.0.0.1:{}", free_port()?))?;
    let now_ms = now_ms();
    let post = |app, metric, age_ms, value| {
        http::post(&server.metrics_url(), &series(app, metric, &[(now_ms - age_ms, value)]))?.json()
    };
    post("HOST", "agent_heartbeat_seconds", 400_000, 70.0)?;
    post("HOST", "logs_lag_seconds", 0, 725.0)?;
    post("HOST", "mount./data.percent", 0, 97.5)?;
    post("namenode", "dfs.FSNamesystem.MissingBlocks", 0, 3.0)?;
    let api = server.prometheus();
    let summaries = || {
        let alerts = api.data("alerts", &[])?;
        anyhow::Ok(
            alerts["alerts"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|alert| alert["annotations"]["summary"].clone())
                .collect::<Vec<_>>(),
        )
    };
    wait_for("four alerts", || Ok(summaries()?.len() == 4))?;
    let host = Howdah::HOST;
    let expected = [
        format!("The agent on {host} has been silent for more than five minutes."),
        format!("The logs of {host} are 12m 5s behind."),
        format!("A disk of {host} is 97.5 % full."),
        "HDFS has no replica of 3 blocks.".into(),
    ];
    assert_eq!(summaries()?, expected);
    wait_for("a warning", || Ok(howdah.attempt("status")?.stdout.contains("takes no alerts")))?;
    post("HOST", "agent_heartbeat_seconds", 390_000, 0.0)?;
    wait_for("the end of an alert", || Ok(api.values(r#"count(ALERTS{alertstate="firing"})"#)? == [3.0]))
}

#[test]
fn a_rule_sees_what_the_one_before_it_has_recorded_and_a_failure_shows() -> Result<()> {
    let howdah = machine()?;
    let rules = "groups: [{name: g, interval: 200ms, rules: [{record: 'job:up', expr: sum(up)}, \
        {record: twice, expr: '2 * job:up'}, {alert: Bad, expr: up + on () up}]}]";
    howdah.write("rules.yml", rules)?;
    let server = howdah.serve("serve --rules rules.yml")?;
    let api = server.prometheus();
    write(&api, &["a", "b"].map(|host| labelled("up", &[("host", host)], &[(now_ms(), 1.0)])));
    wait_for("the recorded series", || Ok(api.values("twice")? == [4.0]))?;
    wait_for("the failure", || {
        Ok(api.data("rules", &[("type", "alert")])?["groups"][0]["rules"][0]["health"] == json!("err"))
    })?;
    assert!(howdah.attempt("status")?.stdout.contains("the rule Bad fails"));

    howdah.refuses("serve --read-only --rules rules.yml", &["recording rules"])?;
    howdah.write("bad.yml", rules.replace("sum(up)", "sum(up"))?;
    howdah.refuses("serve --rules bad.yml", &["bad.yml", "group g", "rule job:up", "parse error"])
}
