//! docs/ambari.md, rehearsed against a stand-in. Another howdah plays AMS.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Machine, http, wait_for};

use super::stand_in_ambari::{AGGREGATION, Ambari, COLLECTOR, MONITOR, PASSWORD};
use super::{ARCHIVE, Guide, Site};

const AMS: &str = "http://master.example.com:6188/ws/v1/timeline/metrics";
const SITE: &str = "/etc/ambari-metrics-collector/conf/ams-site.xml";

fn install_ams(machine: &Machine) -> Result<()> {
    let address = "<name>timeline.metrics.service.webapp.address</name><value>0.0.0.0:6188</value>";
    machine.write(SITE, format!("<configuration><property>{address}</property></configuration>"))?;
    let collector =
        "Type=notify\nExecStart=/usr/bin/howdah serve --data /var/lib/ams --listen 0.0.0.0:6188 --allow 192.0.2.0/24";
    for (unit, lines) in [(COLLECTOR, collector), (MONITOR, "ExecStart=/bin/sleep infinity")] {
        machine.write(&format!("/etc/systemd/system/{unit}.service"), format!("[Service]\n{lines}\n"))?;
    }
    machine.sh(&format!("sudo chgrp hadoop {SITE}; sudo chmod 640 {SITE}; sudo systemctl daemon-reload")).map(drop)
}

fn post(path: &str, app: &str, metric: &str, points: &Value) -> Result<()> {
    let entry = json!({"metricname": metric, "appid": app, "hostname": "core1.example.com", "metrics": points});
    assert_eq!(
        http::post(&format!("{AMS}{path}"), &json!({ "metrics": [entry] }).to_string())?.json()?,
        json!({"errors": []})
    );
    Ok(())
}

fn points(query: &str) -> Result<Value> {
    Ok(http::get(&format!("{AMS}?metricNames={query}"), &[])?.json()?["metrics"][0]["metrics"].clone())
}

#[test]
fn howdah_takes_the_place_of_ams_with_its_history_and_gives_it_back() -> Result<()> {
    let (site, mut guide) = (Site::enter()?, Guide::open("ambari.md")?);
    let machine = site.installed_machine(0)?;
    install_ams(&machine)?;
    let (mut ambari, then_ms) = (Ambari::start(&machine)?, chrono::Utc::now().timestamp() * 1000 - 1_800_000);
    let history = json!({then_ms.to_string(): 5.0, (then_ms + 60_000).to_string(): 6.0});
    post("", "namenode", "heap", &history)?;
    let old_points = || {
        points(&format!(
            "heap&appId=namenode&hostname=core1.example.com&startTime={then_ms}&endTime={}",
            then_ms + 90_000
        ))
    };
    let is_active = |unit: &str| anyhow::Ok(machine.attempt(&format!("systemctl is-active {unit}"))?.code == Some(0));
    let typed = |password: &str, script: &str| format!("echo '{password}' | {script}");
    machine.sh(&guide.next()?)?;

    let dry_run = guide.next()?;
    let switch = guide.next()?;
    let swap = guide.next()?;
    a_dry_run_changes_nothing(&machine, &mut ambari, &typed(PASSWORD, &dry_run))?;
    the_monitor_stays_while_sinks_post_through_it(&mut ambari, &typed(PASSWORD, &swap))?;
    let refused = ambari.during(&typed("wrong", &switch))?;
    assert!(refused.code == Some(1) && refused.stderr.contains("the password") && is_active(COLLECTOR)?, "{refused:?}");
    machine.sh("echo 'tls-key = \"/nowhere\"' | sudo tee --append /etc/howdah/howdah.toml")?;
    let undone = ambari.during(&typed(PASSWORD, &switch))?;
    assert!(undone.stderr.contains("tls-key: --tls-key needs") && undone.stderr.contains("runs again"), "{undone:?}");
    assert!(is_active(COLLECTOR)? && !ambari.in_maintenance[COLLECTOR] && old_points()? == history);
    machine.sh("sudo sed -i /nowhere/d /etc/howdah/howdah.toml")?;

    // AMS takes this in when the history has been imported and compared, and the order to stop is out.
    ambari.before_stop = Some(Box::new(|| {
        post("", "namenode", "last", &json!({chrono::Utc::now().timestamp_millis().to_string(): 7.0}))?;
        let query = format!("howdah sql --archive {ARCHIVE} 'SELECT DISTINCT metric FROM points'");
        wait_for("the last point", || Ok(machine.sh(&query)?.contains("last")))
    }));
    for (script, component) in [(&switch, COLLECTOR), (&swap, MONITOR)] {
        let outcome = ambari.during(&typed(PASSWORD, script))?;
        for line in ["of which 0 differ", "The history may lack what was posted in the "] {
            assert_eq!(outcome.stdout.contains(line), component == COLLECTOR, "{outcome:?}");
        }
        assert!(outcome.code == Some(0) && !is_active(component)? && ambari.in_maintenance[component], "{outcome:?}");
        assert_eq!(ambari.state(component)?, "STARTED");
    }
    assert_eq!(ambari.alerts.iter().map(|(_, is_enabled)| *is_enabled).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(old_points()?, history);
    assert!(points("last&appId=namenode&hostname=core1.example.com")?.to_string().ends_with(":7.0}"));
    every_client_is_answered()?;
    machine.sh("sudo systemctl restart howdah-server")?;
    assert_eq!(ambari.state(COLLECTOR)?, "STARTED");
    assert!(machine.attempt("sudo dpkg --remove howdah")?.stderr.contains("run howdah-ambari back first"));

    let back = typed(PASSWORD, &guide.next()?);
    let outcome = ambari.during(&back)?;
    assert!(outcome.code == Some(0) && is_active(COLLECTOR)? && is_active(MONITOR)?, "{outcome:?}");
    assert!(
        !is_active("howdah-server")?
            && !is_active("howdah-agent")?
            && !ambari.in_maintenance.values().any(|is_on| *is_on)
    );
    assert_eq!(ambari.alerts.iter().map(|(_, is_enabled)| *is_enabled).collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(old_points()?, history);
    assert!(
        machine
            .sh(&format!("howdah sql --archive {ARCHIVE} 'SELECT DISTINCT app FROM points'"))?
            .contains("amssmoketestfake")
    );
    assert_eq!(machine.sh("id --groups --name howdah")?.trim(), "howdah");

    machine.sh("sudo systemctl enable --now howdah-agent")?;
    ambari.refuses_maintenance = true;
    let broken = ambari.during(&typed(PASSWORD, &swap))?;
    assert!(broken.stderr.contains("undo it with") && !is_active(MONITOR)?, "{broken:?}");
    ambari.refuses_maintenance = false;
    for script in [back.clone(), format!("{}\n{back}", typed(PASSWORD, &swap))] {
        let outcome = ambari.during(&script)?;
        assert!(outcome.code == Some(0) && is_active(MONITOR)? && is_active("howdah-agent")?, "{outcome:?}");
    }

    the_keystore_is_exported(&site, &guide.next()?)?;
    guide.finish()
}

fn a_dry_run_changes_nothing(machine: &Machine, ambari: &mut Ambari, script: &str) -> Result<()> {
    let state = "sudo find /etc /var/lib/howdah -type f -exec md5sum {} +; systemctl is-active howdah-server || true";
    let before = machine.sh(state)?;
    let outcome = ambari.during(script)?;
    for line in ["would copy", "/run/ams/hbase/hbase-metrics-master.pid", "nothing has changed"] {
        assert!(outcome.code == Some(0) && outcome.stdout.contains(line), "{line}: {outcome:?}");
    }
    assert_eq!((ambari.changes, machine.sh(state)?), (0, before));
    assert_ne!(machine.attempt(&format!("howdah sql --archive {ARCHIVE} 'SELECT * FROM points'"))?.code, Some(0));
    Ok(())
}

fn the_monitor_stays_while_sinks_post_through_it(ambari: &mut Ambari, script: &str) -> Result<()> {
    ambari.aggregation = "True";
    let while_on = ambari.during(script)?;
    ambari.aggregation = "false";
    let _aggregator = std::net::TcpListener::bind("127.0.0.1:61888")?;
    let before_the_restart = ambari.during(script)?;
    for outcome in [while_on, before_the_restart] {
        assert!(outcome.code == Some(1) && outcome.stderr.contains(AGGREGATION), "{outcome:?}");
    }
    assert_eq!(ambari.changes, 0);
    Ok(())
}

/// From another address than loopback, and under the collector's name.
fn every_client_is_answered() -> Result<()> {
    let now_ms = chrono::Utc::now().timestamp() * 1000;
    for line in include_str!("../../cli/testdata/sink-requests.jsonl").lines() {
        let request: Value = serde_json::from_str(line)?;
        let [method, target, body] =
            ["method", "target", "body"].map(|field| request[field].as_str().unwrap_or_default());
        // The recording's times keep their last six digits.
        let body = body.replace("\"1798719", &format!("\"{}", now_ms / 1_000_000 - 1));
        let url = format!("http://master.example.com:6188{target}");
        let reply = http::send(method, &url, &[("Content-Type", "application/json")], body.as_bytes())?.json()?;
        assert_eq!(reply, if method == "GET" { json!(["master.example.com"]) } else { json!({"errors": []}) });
    }
    // The monitor sends numbers as text, and repeats a post.
    let load = json!({(now_ms - 120_000).to_string(): "1.5", (now_ms - 60_000).to_string(): 2.5});
    (0..2).try_for_each(|_| post("/", "HOST", "load_one", &load))?;
    assert_eq!(http::post(&format!("{AMS}/aggregated"), r#"{"metrics":[]}"#)?.status, 200);
    let smoke = json!({now_ms.to_string(): 0.123_456_789, (now_ms + 1000).to_string(): now_ms as f64});
    post("/", "amssmoketestfake", "AMBARI_METRICS.SmokeTest.FakeMetric", &smoke)?;

    let (host, hour) =
        ("hostname=core1.example.com", format!("startTime={}&endTime={}", now_ms - 3_600_000, now_ms + 61_000));
    let check = format!(
        "AMBARI_METRICS.SmokeTest.FakeMetric&appId=amssmoketestfake&{host}&{hour}&precision=seconds&grouped=false"
    );
    assert_eq!(points(&check)?, smoke);
    for (query, count) in [
        (format!("load_one&appId=HOST&{host}&{hour}&grouped=true"), 2),
        (format!("load_one&appId=HOST&{host}&{hour}&precision=SECONDS"), 2),
        (format!("load_one&appId=HOST&{host}&precision=seconds"), 1),
        (
            format!(
                "load_one._avg&appId=HOST&hostname=core%&instanceId=&startTime={}&endTime={}",
                now_ms / 1000 - 3600,
                now_ms / 1000
            ),
            2,
        ),
    ] {
        assert_eq!(points(&query)?.as_object().context("no series")?.len(), count, "{query}");
    }
    for query in [format!("live_hosts&appId=HOST&{hour}"), "cpu_user&appId=HOST&hostname=master.example.com".to_owned()]
    {
        wait_for(&query, || Ok(points(&query)?.as_object().is_some_and(|points| !points.is_empty())))?;
    }
    for (path, expected) in [("metadata", "load_one"), ("instances?appId=&instanceId=", "core1.example.com")] {
        assert!(http::get(&format!("{AMS}/{path}"), &[])?.json()?.to_string().contains(expected), "{path}");
    }
    Ok(())
}

/// On this machine, which has Java.
fn the_keystore_is_exported(site: &Site, script: &str) -> Result<()> {
    let howdah = site.bucket.machine()?;
    let script = format!(
        r#"keytool() {{ yes password | command keytool "$@"; }}; openssl() {{ {} "$@" -passin pass:password; }}
        keytool -genkeypair -keyalg RSA -dname CN=localhost -keystore keystore.jks -storetype JKS -keypass password
        {}"#,
        site.tools.conda("bin/openssl").get_program().display(),
        script.replace("/etc/security/serverKeys/", "")
    );
    xtask::run(std::process::Command::new("bash").args(["-ec", &script]).current_dir(howdah.path("")))?;
    howdah.start("serve --tls-cert ams.pem")?.wait_for("HTTPS", |server| Ok(server.output().contains("Open https://")))
}
