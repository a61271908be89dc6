//! `/metrics` and the alert rules, as Prometheus's own tool sees them.

use std::process::Command;

use anyhow::Result;
use serde_json::json;
use xtask::{Tools, checkout, http, run};

use crate::suite::machine;

#[test]
fn the_rules_fire_on_figures_that_the_server_gives() -> Result<()> {
    let promtool = Tools::install()?.debian("prometheus")?.join("usr/bin/promtool");
    for arguments in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]] {
        run(Command::new(&promtool).args(arguments).current_dir(checkout("packaging")))?;
    }

    let howdah = machine()?;
    let now_ms = chrono::Utc::now().timestamp_millis();
    let server = howdah.serve("serve")?;
    let entry = json!({"metricname": "logs_lag_seconds", "appid": "HOST", "hostname": "a\"\\\nb", "metrics": {now_ms.to_string(): 7, "1": 1}});
    http::post(&server.metrics_url(), &json!({ "metrics": [entry] }).to_string())?.json()?;
    let figures = http::get(&format!("{}/metrics", server.url), &[])?.text;
    for line in [
        r#"howdah_logs_lag_seconds{host="a\"\\\nb"} 7"#,
        "howdah_refused_points_total 1",
        "howdah_accepted_points_total 1",
    ] {
        assert!(figures.lines().any(|found| found == line), "{line}: {figures}");
    }
    let rules = std::fs::read_to_string(checkout("packaging/alerts.yml"))?;
    for name in rules
        .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| word.starts_with("howdah_"))
    {
        assert!(figures.contains(&format!("# TYPE {name} ")), "{name}");
    }
    howdah.write("figures", figures)?;
    run(Command::new("sh").args(["-c", r#""$0" check metrics <figures"#]).arg(promtool).current_dir(howdah.path("")))
        .map(drop)
}
