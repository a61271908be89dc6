//! Runs the commands of docs/ambari.md against a stand-in for Ambari. Another howdah plays the AMS collector.
//!
//! The machines have network namespaces of their own, so the firewall rules of the change-over stay inside the test.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Daemon, Machine, Network, http, wait_for};

use super::stand_in_ambari::{AGGREGATION, Ambari, COLLECTOR, MONITOR, PASSWORD};
use super::{ARCHIVE, Guide, Site};

const AMS: &str = "http://master.example.com:6188/ws/v1/timeline/metrics";
const SITE: &str = "/etc/ambari-metrics-collector/conf/ams-site.xml";
/// Posts the values 1, 2, 3 and so on, each on a new connection and only once, until the file `stop` appears.
const SENDER: &str = r#"#!/bin/bash
count=0
until [ -e /tmp/stop ]; do
    count=$((count + 1))
    entry='{"metricname":"numbered","appid":"sender","hostname":"'$HOSTNAME'","metrics":{"'$(date +%s%3N)'":'$count'}}'
    curl --fail --silent --show-error --output /dev/null --json '{"metrics":['"$entry"']}' "$1" || echo "$count failed"
    sleep 0.1
done
echo "$count"
"#;

/// A sender that never repeats a post, as Hadoop's sinks do not.
struct Sender<'a> {
    machine: &'a Machine,
    process: Daemon,
}

impl<'a> Sender<'a> {
    /// It runs as the user `user`. Returns once its first point has arrived.
    fn start(machine: &'a Machine, user: &str) -> Result<Self> {
        machine.write("/usr/local/bin/sender", SENDER)?;
        let mut process = machine.start(&format!("sudo --user={user} sender {AMS}"))?;
        let query = format!("numbered&appId=sender&hostname={}", machine.name);
        process.wait_for("its first point", |_| Ok(points(&query)?.is_object()))?;
        Ok(Self { machine, process })
    }

    /// Returns how many points it has sent. It fails if any post did.
    fn stop(mut self) -> Result<u64> {
        self.machine.sh("touch /tmp/stop")?;
        self.process.wait()?;
        let output = self.process.output();
        output.trim().parse().with_context(|| format!("posts from {} failed: {output}", self.machine.name))
    }
}

/// Puts the password before a command of the guide, as if it were typed at the prompt.
fn typed(password: &str, script: &str) -> String {
    format!("echo '{password}' | {}", script.trim())
}

fn is_active(machine: &Machine, unit: &str) -> Result<bool> {
    Ok(machine.attempt(&format!("systemctl is-active {unit}"))?.code == Some(0))
}

fn has_rules_of_howdah(machine: &Machine) -> Result<bool> {
    Ok(machine.sh("sudo iptables-save")?.contains("howdah"))
}

fn connect_to_collector() -> Result<TcpStream> {
    Ok(TcpStream::connect((Network::FIRST_ADDRESS, 6188))?)
}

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

/// Returns the points of the first series that the collector gives for `query`.
fn points(query: &str) -> Result<Value> {
    Ok(http::get(&format!("{AMS}?metricNames={query}"), &[])?.json()?["metrics"][0]["metrics"].clone())
}

#[test]
fn howdah_takes_the_place_of_ams_with_its_history_and_gives_it_back() -> Result<()> {
    let site = Site::enter()?;
    let mut guide = Guide::open("ambari.md")?;
    let machine = site.installed_machine(0)?;
    install_ams(&machine)?;
    let mut ambari = Ambari::start(&machine)?;
    let then_ms = chrono::Utc::now().timestamp() * 1000 - 1_800_000;
    let history = json!({then_ms.to_string(): 5.0, (then_ms + 60_000).to_string(): 6.0});
    post("", "namenode", "heap", &history)?;
    let old_points = || {
        points(&format!(
            "heap&appId=namenode&hostname=core1.example.com&startTime={then_ms}&endTime={}",
            then_ms + 90_000
        ))
    };
    let is_active = |unit: &str| is_active(&machine, unit);
    machine.sh(&guide.next()?)?;
    // The test imports many times, and its AMS needs no sparing.
    machine.sh("echo HOWDAH_RATE=1000 | sudo tee --append /etc/howdah/environment")?;

    let dry_run = typed(PASSWORD, &guide.next()?);
    let switch = guide.next()?;
    let swap = guide.next()?;
    let back = typed(PASSWORD, &guide.next()?);
    a_dry_run_changes_nothing(&machine, &mut ambari, &dry_run)?;
    a_host_that_cannot_redirect_is_refused(&machine, &mut ambari, [&dry_run, &typed(PASSWORD, &switch)])?;
    the_monitor_stays_while_sinks_post_through_it(&mut ambari, &typed(PASSWORD, &swap))?;
    let refused = ambari.during(&typed("wrong", &switch))?;
    assert!(refused.code == Some(1) && refused.stderr.contains("the password") && is_active(COLLECTOR)?, "{refused:?}");
    a_change_without_redirection_names_its_gap(&machine, &mut ambari, &typed(PASSWORD, &switch), &back)?;

    // One sender posts from another host. The other is on the collector's host and has the same user as the import.
    let worker = site.network.boot(1)?;
    let senders = [Sender::start(&worker, "hadoop")?, Sender::start(&machine, "howdah")?];
    let changes_before = ambari.changes;
    machine.sh("echo 'tls-key = \"/nowhere\"' | sudo tee --append /etc/howdah/howdah.toml")?;
    let undone = ambari.during(&typed(PASSWORD, &switch))?;
    assert!(undone.stderr.contains("tls-key: --tls-key needs") && undone.stderr.contains("is undone"), "{undone:?}");
    assert!(is_active(COLLECTOR)? && ambari.changes == changes_before && !ambari.in_maintenance[COLLECTOR]);
    assert_eq!(old_points()?, history);
    machine.sh("sudo sed -i /nowhere/d /etc/howdah/howdah.toml")?;
    an_interrupted_change_is_undone(&machine, &mut ambari, &typed(PASSWORD, &switch), &back)?;

    // By the time of the order to stop AMS, a sender that has kept its connection must not reach AMS any more.
    let mut kept_connection = connect_to_collector()?;
    ambari.before_stop = Some(Box::new(move || {
        kept_connection.write_all(b"GET /ws/v1/timeline HTTP/1.0\r\n\r\n")?;
        assert_eq!(kept_connection.read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::ConnectionReset));
        post("", "namenode", "last", &json!({chrono::Utc::now().timestamp_millis().to_string(): 7.0}))
    }));
    for (script, component) in [(&switch, COLLECTOR), (&swap, MONITOR)] {
        let outcome = ambari.during(&typed(PASSWORD, script))?;
        for line in ["of which 0 differ", "The history has no gap"] {
            assert_eq!(outcome.stdout.contains(line), component == COLLECTOR, "{outcome:?}");
        }
        assert!(outcome.code == Some(0) && !is_active(component)? && ambari.in_maintenance[component], "{outcome:?}");
        assert_eq!(ambari.state(component)?, "STARTED");
    }
    assert!(!has_rules_of_howdah(&machine)?);
    every_numbered_point_is_in_the_archive(&machine, senders)?;
    drop(worker);
    assert_eq!(ambari.alerts.iter().map(|(_, is_enabled)| *is_enabled).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(old_points()?, history);
    assert!(points("last&appId=namenode&hostname=core1.example.com")?.to_string().ends_with(":7.0}"));
    every_client_is_answered()?;
    machine.sh("sudo systemctl restart howdah-server")?;
    assert_eq!(ambari.state(COLLECTOR)?, "STARTED");
    assert!(machine.attempt("sudo dpkg --remove howdah")?.stderr.contains("run howdah-ambari back first"));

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
    for line in ["would copy", "would redirect", "/run/ams/hbase/hbase-metrics-master.pid", "nothing has changed"] {
        assert!(outcome.code == Some(0) && outcome.stdout.contains(line), "{line}: {outcome:?}");
    }
    assert_eq!((ambari.changes, machine.sh(state)?), (0, before));
    assert!(!has_rules_of_howdah(machine)?);
    assert_ne!(machine.attempt(&format!("howdah sql --archive {ARCHIVE} 'SELECT * FROM points'"))?.code, Some(0));
    Ok(())
}

fn a_host_that_cannot_redirect_is_refused(machine: &Machine, ambari: &mut Ambari, scripts: [&str; 2]) -> Result<()> {
    let stub = "/usr/local/sbin/iptables-restore";
    let drop_rule = "INPUT --protocol tcp --dport 9 --jump DROP";
    for (cause, remedy, expected) in [
        (format!("ln --symbolic /bin/false {stub}"), format!("rm {stub}"), "enable NAT"),
        (format!("iptables --append {drop_rule}"), format!("iptables --delete {drop_rule}"), "SPARE_PORT"),
    ] {
        machine.sh(&format!("sudo {cause}"))?;
        for script in scripts {
            let outcome = ambari.during(script)?;
            assert!(outcome.stderr.contains(expected) && outcome.stderr.contains("--allow-gap"), "{outcome:?}");
            assert_eq!((outcome.code, outcome.stdout.as_str(), ambari.changes), (Some(1), "", 0));
        }
        machine.sh(&format!("sudo {remedy}"))?;
    }
    Ok(())
}

fn a_change_without_redirection_names_its_gap(
    machine: &Machine,
    ambari: &mut Ambari,
    switch: &str,
    back: &str,
) -> Result<()> {
    let outcome = ambari.during(&format!("{switch} --allow-gap --no-compare"))?;
    assert!(outcome.stdout.contains("The history may lack what was posted in the "), "{outcome:?}");
    assert!(outcome.code == Some(0) && !outcome.stdout.contains("go to howdah"), "{outcome:?}");
    assert!(is_active(machine, "howdah-server")? && !is_active(machine, COLLECTOR)?);
    let undone = ambari.during(back)?;
    assert!(undone.code == Some(0) && is_active(machine, COLLECTOR)?, "{undone:?}");
    Ok(())
}

/// The script removes its rules itself after SIGTERM. After SIGKILL it cannot, and `back` does.
fn an_interrupted_change_is_undone(machine: &Machine, ambari: &mut Ambari, switch: &str, back: &str) -> Result<()> {
    // The script waits for this connection to end, which gives the signal time to arrive.
    let _kept_connection = connect_to_collector()?;
    let interrupted_by = |signal: &str| {
        format!(
            ": >output; {switch} >>output &
            until grep --quiet 'go to howdah' output; do test -e /proc/$!; sleep 0.1; done
            sudo pkill --signal {signal} --parent $!; wait $!"
        )
    };
    let is_as_before = || {
        let has_drop_in = machine.path("/etc/systemd/system/howdah-server.service.d/ambari.conf").exists();
        let is_gone = !has_drop_in && !has_rules_of_howdah(machine)? && !is_active(machine, "howdah-server")?;
        anyhow::Ok(is_gone && is_active(machine, COLLECTOR)?)
    };

    // This round uses the iptables of older systems, and all others use the one that is built on nftables.
    machine.sh("sudo update-alternatives --set iptables /usr/sbin/iptables-legacy")?;
    let terminated = ambari.during(&interrupted_by("TERM"))?;
    assert!(terminated.stderr.contains("is undone") && is_as_before()?, "{terminated:?}");
    machine.sh("sudo update-alternatives --auto iptables")?;

    let killed = ambari.during(&interrupted_by("KILL"))?;
    assert!(has_rules_of_howdah(machine)?, "{killed:?}");
    let undone = ambari.during(back)?;
    assert!(undone.code == Some(0) && is_as_before()?, "{undone:?}");
    Ok(())
}

fn every_numbered_point_is_in_the_archive(machine: &Machine, senders: [Sender; 2]) -> Result<()> {
    let mut expected = Vec::new();
    for sender in senders {
        expected.push(json!({"host": sender.machine.name, "n": sender.stop()?}));
    }
    http::post("http://master.example.com:6188/-/flush", "")?.json()?;
    let query = "SELECT host, count(DISTINCT value) AS n FROM points WHERE app = 'sender' GROUP BY host ORDER BY host";
    let found = machine.sh(&format!("howdah sql --archive {ARCHIVE} --format json \"{query}\""))?;
    assert_eq!(serde_json::from_str::<Vec<Value>>(&found)?, expected);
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

/// Replays the requests of AMS's clients. They come from an address other than loopback, and use the collector's name.
fn every_client_is_answered() -> Result<()> {
    let now_ms = chrono::Utc::now().timestamp() * 1000;
    for line in include_str!("../../cli/testdata/sink-requests.jsonl").lines() {
        let request: Value = serde_json::from_str(line)?;
        let [method, target, body] =
            ["method", "target", "body"].map(|field| request[field].as_str().unwrap_or_default());
        // Moves the recorded times to a few minutes ago, by replacing all but their last six digits.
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

    let host = "hostname=core1.example.com";
    let hour = format!("startTime={}&endTime={}", now_ms - 3_600_000, now_ms + 61_000);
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

/// This runs outside the test's machines, because they have no Java.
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
