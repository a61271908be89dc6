//! Rehearses docs/emr.md on one primary and three core nodes.

mod script;

use anyhow::{Context, Result};
use serde_json::json;
use xtask::{Hdfs, HdfsOptions, Machine, Minio, Network, Spark, checkout, http, wait_for};

use super::hadoop::HDFS_IS_A_SUPERUSER;
use super::{ARCHIVE, Guide, Packages, Site, set_up_hadoop};
use crate::places::HdfsDir;
use crate::suite::Source;

const CLUSTER: &str = "j-2AXXXXXXGAPLF";
const CONTAINER_LOG: &str = "/mnt/var/log/hadoop-yarn/containers/application_1_1/container_1/stderr";

/// Boots a machine in the state in which EMR hands it to a bootstrap action.
fn node(site: &Site, index: usize) -> Result<Machine> {
    let machine = site.network.boot(index)?;
    for (name, json) in [
        ("instance", json!({"instanceGroupId": "ig-1", "isMaster": index == 0})),
        ("job-flow", json!({"jobFlowId": CLUSTER, "instanceCount": 4, "masterPrivateDnsName": "localhost"})),
        ("extraInstanceData", json!({"masterHost": if index == 0 { "localhost" } else { Network::FIRST_ADDRESS }})),
    ] {
        machine.write(&format!("/mnt/var/lib/info/{name}.json"), json.to_string())?;
    }
    let keys = [Minio::ACCESS_KEY, Minio::SECRET_KEY].join(":");
    let endpoint = format!("{}:{}", Network::FIRST_ADDRESS, site.bucket.minio.port);
    let aws = format!(
        r#"#!/bin/bash
        s3() {{ curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 -u {keys} -H x-amz-content-sha256:UNSIGNED-PAYLOAD "${{@:2}}" "http://{endpoint}/${{1#s3://}}"; }}
        from=${{*: -2:1}} to=${{*: -1}}
        case "$1 $from" in
            "s3 s3://"*) s3 "$from" --output "$to" ;;
            "s3 "*) s3 "$to$from" --data-binary "@$from" --request PUT ;;
            "emr --bootstrap-actions") echo "$to" ;;
            *) exit 1 ;;
        esac"#
    );
    machine.write("/usr/local/bin/aws", aws)?;
    // On Debian, rpm knows of no installed package.
    machine.write("/usr/local/bin/rpm", "#!/bin/sh\nexec /usr/bin/rpm --nodeps \"$@\"")?;
    Ok(machine)
}

/// Returns the script that EMR would run for `Path=...,Args=[...]`.
fn bootstrap_action(site: &Site, action: &str) -> Result<String> {
    let (path, arguments) = action.trim().trim_start_matches("Path=").split_once(",Args=").context("no action")?;
    let arguments = arguments.trim_matches(['[', ']']).replace(',', " ").replace('"', "");
    Ok(format!(
        "aws s3 cp {path} action; bash action {arguments} sample_interval=1s {}",
        site.aws_variables().join(" ")
    ))
}

fn on_all(nodes: &[Machine], script: &str) -> Result<()> {
    std::thread::scope(|scope| {
        let runs: Vec<_> = nodes.iter().map(|node| scope.spawn(|| node.sh(script))).collect();
        runs.into_iter().try_for_each(|run| run.join().ok().context("it panicked")?.map(drop))
    })
}

#[test]
fn a_job_opens_with_all_four_hosts_after_the_cluster_is_terminated() -> Result<()> {
    let site = Site::enter()?;
    let mut guide = Guide::open("emr.md")?;
    let nodes: Vec<Machine> = (0..4).map(|index| node(&site, index)).collect::<Result<_>>()?;
    let primary = &nodes[0];
    primary.give(&Packages::get()?.rpm)?;
    primary.give(&checkout("packaging/emr-bootstrap.sh"))?;
    let action = bootstrap_action(&site, &primary.sh(&guide.next()?)?)?;

    for archive in ["hdfs:///howdah", "/mnt/howdah", "file:///mnt/howdah"] {
        let outcome = primary.attempt(&action.replace(&format!("{ARCHIVE} "), &format!("{archive} ")))?;
        assert!(outcome.code == Some(1) && outcome.stderr.contains("would end with the cluster"), "{outcome:?}");
        assert!(!primary.path("/usr/bin/howdah").exists());
    }
    let misspelt = nodes[1].attempt(&format!("{action} kms-kye=x"))?;
    assert!(misspelt.code == Some(1) && misspelt.stderr.contains("did you mean kms-key"), "{misspelt:?}");
    on_all(&nodes, &format!("{action} ALLOW=203.0.113.0/24 yts-logs=hdfs:///timeline"))?;
    assert!(primary.sh("sudo grep ^allow /etc/howdah/howdah.toml")?.contains(",203.0.113.0/24"));
    assert!(primary.attempt("sudo howdahctl verify --wait 0s")?.stdout.contains("names no NameNode"));
    let ready = |address| anyhow::Ok(http::get(&format!("http://{address}:6188/-/ready"), &[])?.status);
    assert_eq!([ready(Network::FIRST_ADDRESS)?, ready(Network::FOREIGN_ADDRESS)?], [200, 403]);
    assert!(nodes[1].attempt("systemctl is-active howdah-server")?.code != Some(0));

    eprintln!("Hadoop comes only now");
    let hdfs = Hdfs::start(&site.tools, &HdfsOptions { settings: &[HDFS_IS_A_SUPERUSER], ..HdfsOptions::default() })?;
    let spark = Spark::new(&site.tools, &hdfs)?;
    HdfsDir::new(&hdfs, "")?.flush("timeline/active/application_1_1/appattempt_1_1_1/summarylog", b"timeline")?;
    nodes.iter().try_for_each(|node| set_up_hadoop(node, &hdfs))?;
    let id = run_a_job(&spark, &nodes)?;
    on_all(
        &nodes,
        &format!(
            "sudo install -D --mode=600 /dev/stdin {CONTAINER_LOG} <<<first; sudo chmod 710 $(dirname {CONTAINER_LOG})"
        ),
    )?;
    let status = guide.next()?;
    wait_for("a good status", || Ok(primary.attempt(&status)?.code == Some(0)))?;
    let verify = guide.next()?;
    assert!(primary.sh(&verify)?.contains("hdfs:///timeline"));

    eprintln!("EMR terminates the cluster");
    let terminated_ms = chrono::Utc::now().timestamp_millis();
    let actions = "/mnt/var/lib/instance-controller/public/shutdown-actions";
    on_all(&nodes, &format!("test -w {actions}"))?;
    on_all(&nodes, &format!("echo last | sudo tee --append {CONTAINER_LOG}; sleep 2; timeout 60 {actions}/*"))?;
    drop((nodes, hdfs));

    let mut laptop = site.bucket.machine()?;
    laptop.set("HOWDAH_TOKEN", xtask::Howdah::TOKEN);
    let viewer = laptop.serve(&format!("serve --read-only --raw-logs --archive {ARCHIVE}"))?;
    let get = |path: &str| {
        anyhow::Ok(http::get(&format!("{}/clusters/{CLUSTER}/{path}", viewer.url), &[xtask::Howdah::BEARER])?.text)
    };
    let page = get(&format!("applications/{id}"))?;
    let logs = get(&format!("applications/{id}/logs"))?;
    let query = format!(
        "SELECT DISTINCT host FROM points WHERE metric = 'cpu_user' AND time > to_timestamp_millis({terminated_ms}) ORDER BY host"
    );
    let last_seen = laptop.rows(&format!("--archive {ARCHIVE}"), &query)?;
    for name in Network::NAMES {
        assert!(page.contains(&format!(">{name}<")) && !page.contains("No agent has reported"), "{name}: {page}");
        assert!(
            last_seen.as_array().is_some_and(|rows| rows.contains(&json!({ "host": name }))),
            "{name}: {last_seen}"
        );
        let listing =
            site.bucket.s3.list_objects_v2().bucket(super::BUCKET).prefix(format!("howdah/{CLUSTER}/logs/{name}/"));
        let sizes: Vec<_> =
            site.bucket.runtime.block_on(listing.send())?.contents().iter().map(|log| log.size).collect();
        assert_eq!(sizes, [Some("first\nlast\n".len().try_into()?)], "{name}: {logs}");
    }
    assert!(page.matches("<path").count() >= 4 * 3, "{page}");
    guide.finish()
}

/// Runs a Spark job with an executor on each node, and returns the application's id.
fn run_a_job(spark: &Spark, nodes: &[Machine]) -> Result<String> {
    let (_daemons, master) = spark.start_across(nodes)?;
    let mut job = spark.submit(&[
        &format!("spark.master={master}"),
        &format!("spark.driver.host={}", nodes[0].name),
        &format!("spark.driver.bindAddress={}", Network::FIRST_ADDRESS),
        "spark.cores.max=4",
        "spark.executor.cores=1",
        "spark.executor.memory=512m",
        "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.scheduler.minRegisteredResourcesRatio=1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime=5m",
    ])?;
    job.shuffle(16)?;
    let id = job.id.clone();
    job.finish().map(|()| id)
}
