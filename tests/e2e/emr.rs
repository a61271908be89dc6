//! A node that looks like EMR's, with a stand-in for its InstanceController.

use anyhow::Result;
use serde_json::json;
use xtask::proxy::{HttpProxy, Treatment};
use xtask::{Hdfs, HdfsOptions, Howdah, Minio, Tools, wait_for};

use crate::aws::documented_policy;
use crate::places::{Bucket, HdfsDir, one_file, wait_for_files};
use crate::suite::{Destination, Source};

fn node(bucket: &Bucket, hdfs: &Hdfs, name: &str, is_primary: bool) -> Result<Howdah> {
    let mut howdah = bucket.machine()?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    howdah.set_all([("HOWDAH_ARCHIVE", &*Minio::url("mine")), ("HOWDAH_HOSTNAME", name), ("HOWDAH_INTERVAL", "200ms")]);
    howdah.write("lib/info/job-flow.json", json!({"jobFlowId": "j-1", "instanceCount": 2}).to_string())?;
    howdah.write("lib/info/instance.json", json!({"isMaster": is_primary}).to_string())?;
    Ok(howdah)
}

fn hand_out(controller: &HttpProxy, [id, secret, token]: &[String; 3]) {
    let expiry = chrono::Utc::now().timestamp_millis() + 3_600_000;
    let policy = format!(
        "type: APP_INFO\nbucket: {:?}\nkeyPrefix: \"j-1/\"\naccessKeyId: {id:?}\nsecretAccessKey: {secret:?}\n\
         sessionToken: {token:?}\neffectiveEndInstant: {expiry}\n",
        Minio::BUCKET
    );
    let status = json!({"activePolicies": ["type: SYSTEM_LOG"], "activeDebuggingPolicies": [policy]}).to_string();
    controller.treat(move |head| {
        Treatment::Answer(if head.starts_with("get /getstatus ") { 200 } else { 404 }, status.clone())
    });
}

#[test]
fn the_default_paths_need_no_flags_and_the_controller_adds_a_destination() -> Result<()> {
    let tools = Tools::install()?;
    let bucket = Bucket::start(&tools)?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let controller = HttpProxy::start(0)?;
    let s3 = HttpProxy::start(bucket.minio.port)?;
    let mut primary = node(&bucket, &hdfs, "primary", true)?;
    let core = node(&bucket, &hdfs, "core", false)?;
    primary.set("AWS_ENDPOINT_URL", &s3.url);
    let mut root = HdfsDir::new(&hdfs, "")?;
    let timeline = "application_1_1/appattempt_1_1_1/summarylog";
    root.flush("var/log/spark/apps/app.inprogress", b"spark")?;
    root.flush(&format!("tmp/entity-file-history/active/{timeline}"), b"timeline")?;
    core.write("log/hadoop-yarn/containers/application_1_1/container_1/stderr", "container")?;

    let mut on_core = core.start("agent")?;
    on_core.wait_for("the container's log", |_| {
        Ok(bucket.prefix("mine/j-1/logs/core").files()?.into_values().eq([b"container"]))
    })?;
    assert!(on_core.stop()?.success() && bucket.keys("")?.len() == 1);

    controller.treat(|_| Treatment::Answer(200, json!({"activeDebuggingPolicies": []}).to_string()));
    let mut on_primary = primary.start(&format!("agent --emr-controller {}", controller.url))?;
    wait_for_files(&mut bucket.prefix("mine/j-1/ytslogs"), &one_file(timeline, b"timeline"))?;
    let policy = documented_policy("j-1")?.replace(r#""s3:DeleteObject", "#, "");
    let first = bucket.session(&policy)?;
    let second = bucket.session(&policy)?;
    hand_out(&controller, &first);
    wait_for_files(&mut bucket.prefix("j-1/ytslogs"), &one_file(timeline, b"timeline"))?;

    hand_out(&controller, &second);
    let expired_id = first[0].to_lowercase();
    s3.treat(
        move |head| if head.contains(&expired_id) { Treatment::s3_error(400, "ExpiredToken") } else { Treatment::Pass },
    );
    root.flush("var/log/spark/apps/app.inprogress", b", an hour later")?;
    for prefix in ["j-1/sparklogs", "mine/j-1/sparklogs"] {
        wait_for_files(&mut bucket.prefix(prefix), &one_file("app.inprogress", b"spark, an hour later"))?;
    }
    primary.run("verify")?;
    assert!(on_primary.stop()?.success());
    let output = on_primary.output();
    assert!(first.iter().chain(&second).all(|secret| !output.contains(secret)));
    assert_eq!(output.matches("no APP_INFO policy").count(), 2, "{output}");
    Ok(())
}

#[test]
fn a_directory_that_spark_is_given_later_is_shipped_and_verified_too() -> Result<()> {
    let tools = Tools::install()?;
    let bucket = Bucket::start(&tools)?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let mut primary = node(&bucket, &hdfs, "primary", true)?;
    let mut root = HdfsDir::new(&hdfs, "")?;
    let is_shipped =
        |name: &str| wait_for(name, || Ok(bucket.prefix("mine/j-1/sparklogs").files()?.contains_key(name)));
    root.flush("var/log/spark/apps/first", b"1")?;
    let mut agent = primary.start("agent --sample-interval 200ms")?;
    is_shipped("first")?;
    primary.write("spark-defaults.conf", "spark.eventLog.dir hdfs:///later")?;
    root.flush("later/second", b"2")?;
    is_shipped("second")?;
    root.flush("var/log/spark/apps/third", b"3")?;
    is_shipped("third")?;
    assert!(agent.stop()?.success());
    primary.run("verify")?;

    primary.write("spark-defaults.conf", "spark.eventLog.dir hdfs:///unseen")?;
    root.flush("unseen/fourth", b"4")?;
    primary.unset("HOWDAH_ARCHIVE");
    let verdict = primary.attempt("verify --wait 0s")?;
    assert!(verdict.code == Some(1) && verdict.stdout.contains("fourth: it is not in the archive"), "{verdict:?}");

    let mut agent = primary.start(&format!("agent --spark-logs none --archive {}", Minio::url("mine")))?;
    agent.wait_for("its start", |agent| Ok(agent.output().contains("entity-file-history")))?;
    assert!(agent.stop()?.success());
    primary.run("verify").map(drop)
}
