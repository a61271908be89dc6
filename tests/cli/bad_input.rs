//! Each mistake gets one line with its cause and its remedy.

use anyhow::Result;
use xtask::{free_port, http};

use crate::series;
use crate::suite::machine;

#[test]
fn a_wrong_url_is_refused() -> Result<()> {
    let mut howdah = machine()?;
    howdah.write("logs/app", "log")?;
    let closed = format!("127.0.0.1:{}", free_port()?);
    howdah.set("AWS_ENDPOINT_URL", format!("http://{closed}"));
    howdah.refuses("push --once logs gs://bucket", &["DEST", "gs:// is not supported", "use a path"])?;
    howdah.refuses("serve --archive s3:/bucket", &["--archive", "write s3://BUCKET/PREFIX"])?;
    howdah.refuses("serve --archive s3://bucket", &["--cluster NAME"])?;
    howdah.refuses("serve --cluster ../other", &["--cluster", "use letters"])?;
    howdah.refuses("push --once typo copy", &["typo", "does not exist", "check the path"])?;
    howdah.refuses("push --once logs/app copy", &["Not a directory", "check the path"])?;
    howdah.refuses("push --once logs logs/copy", &["inside the other"])?;
    howdah.refuses("push hdfs:///logs copy", &["fs.defaultFS", "HADOOP_CONF_DIR"])?;
    for command in
        ["push --once hdfs://CLOSED/logs copy", "push hdfs://CLOSED/logs copy", "agent --spark-logs hdfs://CLOSED/logs"]
    {
        howdah.refuses(&command.replace("CLOSED", &closed), &["no NameNode answers", &closed, "check the URL"])?;
    }
    howdah.refuses("push logs s3://bucket", &["no AWS credentials", "AWS_PROFILE"])?;
    howdah.set_all([("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret")]);
    howdah.refuses("push logs s3://bucket", &["S3 does not answer", "AWS_ENDPOINT_URL"])?;
    howdah.refuses("agent --collector ftp://host", &["--collector", "http://HOST:6188"])?;

    let outcome = howdah.attempt("push logs s3://id:hunter2@bucket")?;
    assert!(outcome.code == Some(1) && !outcome.stderr.contains("hunter2"), "{outcome:?}");
    Ok(())
}

#[test]
fn a_port_or_a_data_directory_in_use_is_refused_and_nothing_is_lost() -> Result<()> {
    let howdah = machine()?;
    let server = howdah.serve("up")?;
    let points = [(crate::now_ms(), 1.0)];
    http::post(&server.metrics_url(), &series("a", "m", &points))?.json()?;
    let address = server.url.trim_start_matches("http://");
    howdah.refuses(&format!("serve --data other --listen {address}"), &[address, "the port is in use", "--listen"])?;
    let holder = format!("process {}", server.daemon.id());
    for command in ["serve", "up", "agent"] {
        howdah.refuses(command, &[&holder, "another --data"])?;
    }
    drop(server);
    howdah.refuses("serve --archive elsewhere --cluster c", &["holds points that belong in", "archive/local"])?;
    assert_eq!(howdah.serve("serve")?.points("a", "m")?, points);

    let mut push = howdah.start("push logs copy")?;
    push.wait_for("its notice", |push| Ok(push.output().contains("waiting for")))?;
    howdah.refuses("push --once logs copy", &[&format!("process {}", push.id()), "another --data"])
}

#[test]
fn an_open_address_needs_allow() -> Result<()> {
    let howdah = machine()?;
    for address in ["0.0.0.0:0", "[::]:0", "192.0.2.1:6188"] {
        howdah.refuses(&format!("serve --listen {address}"), &[address, "--allow CIDR"])?;
    }
    howdah.refuses("serve --allow everyone", &["--allow", "10.0.0.0/16"])
}
