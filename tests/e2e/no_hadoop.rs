//! Runs docs/no-hadoop.md from the wheel, on the log of a real job in S3, in Google Cloud Storage and on Azure.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use object_store::ObjectStoreExt;
use object_store::azure::MicrosoftAzureBuilder;
use serde_json::{Value, json};
use xtask::package::{Architecture, Contents, Staged};
use xtask::{Daemon, Howdah, Minio, Spark, Tools, checkout, free_port, http, run};

use crate::places::Bucket;
use crate::suite::{Files, files_in};

const ACCOUNT: &str = "howdah";
const ACCOUNT_KEY: &str = "aHVudGVyMg==";

/// Installs the wheel into a new environment of Python outside the checkout, and returns the program.
fn install(tools: &Tools, dir: &Path) -> Result<std::path::PathBuf> {
    let native = Path::new(env!("CARGO_BIN_EXE_howdah"));
    run(Command::new("strip").arg(native).arg("-o").arg(dir.join("howdah")))?;
    std::fs::write(dir.join("howdah-slim"), "")?;
    let contents =
        Contents { binaries: dir, native, architecture: Architecture::native()?, version: env!("CARGO_PKG_VERSION") };
    let wheel = Staged::new(&contents)?.wheel(tools, dir)?;
    run(Command::new("python3").args(["-m", "venv"]).arg(dir.join("venv")))?;
    run(Command::new(dir.join("venv/bin/pip")).args(["install", "--no-index"]).arg(wheel))?;
    Ok(dir.join("venv/bin/howdah"))
}

/// Runs the guide's commands with `url` for its bucket.
fn follow_guide(howdah: &Howdah, url: &str, id: &str) -> Result<()> {
    let guide = std::fs::read_to_string(checkout("docs/no-hadoop.md"))?;
    let lines = guide.lines().filter_map(|line| line.strip_prefix("howdah "));
    let commands: Vec<_> =
        lines.map(|line| line.replace("s3://my-bucket/spark-events", url).replace("APP_ID", id)).collect();
    assert_eq!(commands.len(), 3);
    for command in &commands[..2] {
        assert!(howdah.run(command)?.contains(id), "{command}");
    }
    let server = howdah.serve(&commands[2].replace(":18080", ":0"))?;
    let stages = http::get(&format!("{}/api/v1/applications/{id}/stages", server.url), &[Howdah::BEARER])?.json()?;
    assert_eq!(stages[0]["status"], "COMPLETE", "{url}");
    let refused = howdah.attempt(&format!("explain other --history {url}"))?;
    assert!(refused.code == Some(1) && refused.stderr.contains("unknown app: other"), "{refused:?}");
    Ok(())
}

/// Starts Microsoft's emulator with `files` in the container `events`, and returns it with its address.
fn start_azurite(tools: &Tools, bucket: &Bucket, dir: &Path, files: &Files) -> Result<(Daemon, String)> {
    let port = free_port()?;
    let mut node = tools.node_with("azurite", "3.37.0")?;
    node.args(["node_modules/azurite/dist/src/blob/main.js", "--inMemoryPersistence", "--disableTelemetry"]);
    node.args(["--skipApiVersionCheck", "--blobHost", "127.0.0.1", "--blobPort", &port.to_string()]);
    let mut daemon =
        Daemon::start(node.env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{ACCOUNT_KEY}")), &dir.join("azurite.log"))?;
    daemon.wait_for_port(port)?;
    let endpoint = format!("http://127.0.0.1:{port}/{ACCOUNT}");
    let builder =
        MicrosoftAzureBuilder::new().with_account(ACCOUNT).with_access_key(ACCOUNT_KEY).with_container_name("events");
    let store = builder.with_endpoint(endpoint.clone()).with_allow_http(true).build()?;
    // The library cannot make a container, so Microsoft's own client does.
    let create = "import sys; from azure.storage.blob import BlobServiceClient as Client; \
        Client(sys.argv[1], dict(account_name=sys.argv[2], account_key=sys.argv[3])).create_container('events')";
    run(Command::new(tools.python("python")).args(["-c", create, &endpoint, ACCOUNT, ACCOUNT_KEY]))?;
    for (name, bytes) in files {
        bucket.runtime.block_on(store.put(&format!("logs/{name}").into(), bytes.clone().into()))?;
    }
    Ok((daemon, endpoint))
}

#[test]
fn the_wheel_stands_in_for_the_history_server_on_each_store() -> Result<()> {
    let (tools, dir) = (Tools::install()?, tempfile::tempdir()?);
    let mut job =
        Spark::logging_to(&tools, &dir.path().join("logs"))?.submit(&["spark.eventLog.rolling.enabled=true"])?;
    job.shuffle(4)?;
    job.finish()?;
    let files = files_in(&dir.path().join("logs"))?;
    let folder = files.keys().find_map(|name| name.split('/').next()).context("there is no log")?;
    let id = folder.trim_start_matches("eventlog_v2_");

    let bucket = Bucket::start(&tools)?;
    let mut objects: Files = files.iter().map(|(name, bytes)| (format!("logs/{name}"), bytes.clone())).collect();
    // Hadoop's connectors mark directories so.
    objects.extend(["logs/".to_owned(), format!("logs/{folder}/")].map(|marker| (marker, Vec::new())));
    objects.iter().try_for_each(|(key, bytes)| bucket.put(key, bytes.clone()))?;
    let mut howdah = Howdah::new(install(&tools, dir.path())?)?;
    howdah.set_all(bucket.minio.environment());
    howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
    follow_guide(&howdah, &Minio::url("logs"), id)?;
    let expected = howdah.run(&format!("explain {id} --format json --history {}", Minio::url("logs")))?;
    assert_eq!(serde_json::from_str::<Value>(&expected)?["outcome"], "succeeded");

    // Google publishes no emulator. Its XML API is modelled on S3's, so a public bucket of MinIO answers these reads.
    let name = "events";
    bucket.runtime.block_on(bucket.s3.create_bucket().bucket(name).send())?;
    for (key, bytes) in &objects {
        bucket.runtime.block_on(bucket.s3.put_object().bucket(name).key(key).body(bytes.clone().into()).send())?;
    }
    let statement = json!({ "Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:ListBucket"], "Resource": [format!("arn:aws:s3:::{name}"), format!("arn:aws:s3:::{name}/*")] });
    let policy = json!({ "Version": "2012-10-17", "Statement": [statement] }).to_string();
    bucket.runtime.block_on(bucket.s3.put_bucket_policy().bucket(name).policy(policy).send())?;
    let key = json!({ "gcs_base_url": bucket.minio.endpoint(), "disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": "" });
    howdah.set_all([
        ("GOOGLE_SERVICE_ACCOUNT_KEY", key.to_string()),
        ("GOOGLE_SKIP_SIGNATURE", "true".into()),
        ("GOOGLE_ALLOW_HTTP", "true".into()),
    ]);

    let (_azurite, endpoint) = start_azurite(&tools, &bucket, dir.path(), &files)?;
    howdah.set_all([
        ("AZURE_STORAGE_ENDPOINT", &*endpoint),
        ("AZURE_STORAGE_ACCOUNT_KEY", ACCOUNT_KEY),
        ("AZURE_ALLOW_HTTP", "true"),
    ]);
    for url in [format!("gs://{name}/logs/"), format!("abfss://events@{ACCOUNT}.dfs.core.windows.net/logs")] {
        follow_guide(&howdah, &url, id)?;
        assert_eq!(howdah.run(&format!("explain {url}/{folder} --format json"))?, expected, "{url}");
        howdah.refuses(&format!("serve --archive {url} --cluster c"), &["only reads"])?;
    }
    Ok(())
}
