//! `--ams-site`, retention and `compact`.

use anyhow::Result;
use serde_json::json;

use super::{Ams, site_xml};
use crate::suite::machine;

const DAY_S: f64 = 86_400.0;

#[test]
fn lists_and_patterns_apply_and_need_no_settings_afterwards() -> Result<()> {
    let howdah = machine()?;
    let settings = [
        ("blacklist.file", "denied"),
        ("transient.metric.patterns", r"topology\.%"),
        ("downsampler.event.metric.patterns", "logins"),
        ("service.cluster.aggregator.appIds", "storm"),
        ("cache.size", "150"),
    ];
    howdah.write("conf/ams-site.xml", site_xml(&settings))?;
    howdah.write("conf/denied", "noisy\r\n")?;
    let mut ams = Ams::on(howdah, "serve --ams-site conf/")?;
    assert!(ams.server.daemon.output().contains("ignored: timeline.metrics.cache.size\n"));
    for series in ["storm|noisy|h1", "storm|topology.x|h1", "storm|topology.x|h2", "storm|logins|h1", "HOST|load|h1"] {
        ams.post(series, "0:1 10:2 60:4")?;
    }

    let listed = |rest: &str| {
        let reply = ams.get(&format!("/metadata?appId=storm{rest}"))?.json()?;
        let facts = |entry: &serde_json::Value| {
            format!("{} {} {}", entry["metricname"], entry["isWhitelisted"], entry["uuid"].is_string())
        };
        anyhow::Ok(
            reply["storm"].as_array().into_iter().flatten().map(facts).collect::<Vec<_>>().join(", ").replace('"', ""),
        )
    };
    assert_eq!(
        listed("")?,
        "logins true true, noisy false true, topology.x true false, load true true, live_hosts true true"
    );
    assert!(!listed("&includeAll=false")?.contains("noisy"));
    assert_eq!(ams.ask("load&appId=storm")?, ["load 90:4"]);

    let query = |rest: &str| format!("{rest}&appId=storm&{}", ams.range(0, 300));
    let cases: &[(String, &[&str])] = &[
        (query("noisy&hostname=h1"), &[]),
        (query("topology.%._sum&precision=hours"), &["topology.x._sum@h1 0:3 60:4", "topology.x._sum@h2 0:3 60:4"]),
        (query("logins._sum&hostname=h1&precision=minutes"), &["logins._sum@h1 299:7"]),
        (query("logins"), &["logins 30:1.5 90:4"]),
    ];
    ams.command = "serve".into();
    ams.check(cases)
}

#[test]
fn one_collector_keeps_several_clusters_apart() -> Result<()> {
    let ams = Ams::with_site(&[("support.multiple.clusters", "true")])?;
    ams.post("a|m|h1", "0:1")?;
    ams.post("a|m|h2|prod", "0:2")?;
    ams.post("b|m|h3|prod", "0:3")?;
    assert_eq!(ams.ask("m._sum,live_hosts&appId=a")?, ["live_hosts/DEFAULT 30:1", "m._sum/DEFAULT 30:1"]);
    assert_eq!(ams.get("/prod?metricNames=m&appId=a&instanceId=DEFAULT")?.json()?["metrics"][0]["instanceid"], "prod");
    assert_eq!(
        ams.get("/instance?appId=a&instanceId=")?.json()?,
        json!({"DEFAULT": {"a": ["h1"]}, "prod": {"a": ["h2"]}})
    );
    assert_eq!(ams.get("/prod/instance")?.json()?, json!({"prod": {"a": ["h2"], "b": ["h3"]}}));
    Ok(())
}

#[test]
fn a_site_that_would_open_the_collector_is_refused() -> Result<()> {
    let mut howdah = machine()?;
    howdah.unset("HOWDAH_LISTEN");
    for (setting, expected) in [
        (("service.webapp.address", "0.0.0.0:0"), "--allow CIDR"),
        (("service.http.policy", "HTTPS_ONLY"), "--tls-cert"),
        (("service.default.result.limit", "many"), "must be a whole number"),
    ] {
        howdah.write("ams-site.xml", site_xml(&[setting]))?;
        howdah.refuses("serve --ams-site ams-site.xml", &[expected])?;
    }
    howdah.set("HOWDAH_LISTEN", "127.0.0.1:0");
    howdah.write("ams-site.xml", site_xml(&[("cache.size", "1")]))?;
    let kerberos = [
        ("filter.initializers", "AuthenticationFilterInitializer"),
        ("authentication.type", "kerberos"),
        ("authentication.kerberos.keytab", "lost"),
    ];
    howdah.write("core-site.xml", site_xml(&kerberos).replace("timeline.metrics.", "hadoop.http."))?;
    howdah.refuses("serve --ams-site ams-site.xml", &["cannot read the keytab lost"])?;
    howdah.refuses("serve --ams-site core-site.xml", &["no setting of AMS"])?;
    howdah.refuses("serve --ams-site missing.xml", &["missing.xml", "No such file"])?;
    howdah.refuses("serve --tls-cert ams-site.xml", &["no certificate in PEM form"])?;
    howdah.refuses("serve --retention raw=5m", &["--retention", "raw=30d"])
}

#[test]
fn a_site_only_lengthens_retention_and_the_archive_remembers_it() -> Result<()> {
    let ams = Ams::with_site(&[("host.aggregator.ttl", "2592000"), ("host.aggregator.minute.ttl", "604800")])?;
    assert!(ams.server.daemon.output().contains("raw 30, minutes 90"));
    let old = -20.0 * DAY_S;
    ams.post_entries(&["a|m|h", "HOST|m|h"].map(|series| ams.entry(series, &[(old, 7.0)])))?;
    let query = |rest: &str| format!("m&hostname=h&{}&{rest}", ams.range(old as i64, old as i64 + 300));
    let [raw, of_host, finest] = ["appId=a&precision=seconds", "appId=HOST", "appId=a"].map(query);

    let Ams { mut server, howdah, .. } = ams;
    server.daemon.stop()?;
    assert!(
        howdah
            .run("compact --data other --archive data/archive --all-clusters")?
            .contains("1 hour and 1 day, expired 0")
    );
    let ams = Ams::on(howdah, "serve")?;
    assert_eq!(ams.ask(&raw)?, ["m@h -1728000:7"]);

    let ams = Ams { command: "serve --retention RAW=2weeks".into(), ..ams }.kill_and_restart()?;
    ams.howdah.refuses("compact --cluster typo", &["no metrics of such a cluster"])?;
    for expired in ["expired 2 files", "expired 0 files"] {
        assert_eq!(
            [ams.ask(&raw)?, ams.ask(&of_host)?, ams.ask(&finest)?].concat(),
            ["m@h -1728000:7", "m@h -1727701:7"]
        );
        assert!(ams.howdah.run("compact")?.contains(expired));
    }
    Ok(())
}
