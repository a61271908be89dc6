//! MinIO behind a proxy that adds the faults of real networks and of AWS.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use archive::{Access, Expect, Unfinished};
use xtask::proxy::{HttpProxy, Treatment};
use xtask::{Howdah, Minio, Tools, wait_for};

use crate::places::{Bucket, one_file, wait_for_files};
use crate::suite::{Destination, LocalDir, Source, assert_same, noise};

pub const MIB: usize = 1024 * 1024;
/// How the four requests of an append begin, or what marks them.
const STEPS: [fn(&str) -> bool; 4] = [
    |head| head.starts_with("post") && head.contains("?uploads"),
    |head| head.contains("x-amz-copy-source:"),
    |head| head.contains("partnumber=") && !head.contains("x-amz-copy-source:"),
    |head| head.starts_with("post") && head.contains("uploadid="),
];

/// A machine that reaches the bucket through the proxy.
pub struct Rig {
    pub bucket: Bucket,
    pub proxy: HttpProxy,
    pub howdah: Howdah,
    pub logs: LocalDir,
    /// The source and the destination, as the two arguments of `push`.
    pub ends: String,
}

impl Rig {
    pub fn start() -> Result<Self> {
        let bucket = Bucket::start(&Tools::install()?)?;
        let proxy = HttpProxy::start(bucket.minio.port)?;
        let mut howdah = bucket.machine()?;
        howdah.set("AWS_ENDPOINT_URL", &proxy.url);
        Ok(Self {
            logs: LocalDir(howdah.path("logs")),
            ends: format!("logs {}", Minio::url("copy")),
            bucket,
            proxy,
            howdah,
        })
    }

    pub fn push_once(&mut self) -> Result<()> {
        self.howdah.run(&format!("push --once {}", self.ends))?;
        assert_same(&self.bucket.prefix("copy").files()?, &self.logs.files()?);
        Ok(())
    }

    /// Gives `treatment` to the first request that `is_meant`. The flag says whether one came.
    fn treat_once(&self, is_meant: fn(&str) -> bool, treatment: Treatment) -> Arc<AtomicBool> {
        let has_fired = Arc::new(AtomicBool::new(false));
        let flag = has_fired.clone();
        self.proxy.treat(move |head| {
            if is_meant(head) && !flag.swap(true, Ordering::Relaxed) { treatment.clone() } else { Treatment::Pass }
        });
        has_fired
    }
}

#[test]
fn traffic_follows_the_growth_of_a_large_log() -> Result<()> {
    let mut rig = Rig::start()?;
    // Large enough for the copy to take two parts.
    (0..26).try_for_each(|_| rig.logs.flush("app.inprogress", &noise(0, 10 * MIB)[1..]))?;
    rig.push_once()?;
    rig.proxy.take_received();
    rig.logs.flush("app.inprogress", &noise(1, MIB))?;
    rig.howdah.run(&format!("push --once {}", rig.ends))?;
    rig.logs.rename("app.inprogress", "app")?;
    rig.push_once()?;
    assert!(rig.proxy.take_received() < 11 * MIB as u64 / 10);
    Ok(())
}

#[test]
fn no_error_is_taken_for_success() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.logs.flush("app.inprogress", &noise(0, 6 * MIB))?;
    rig.push_once()?;
    let [inside_a_200, timeout, slow_down, race] =
        [(200, "InternalError"), (400, "RequestTimeout"), (503, "SlowDown"), (409, "ConditionalRequestConflict")]
            .map(|(status, code)| Treatment::s3_error(status, code));
    let mut faults = vec![(1, inside_a_200.clone()), (3, inside_a_200), (2, timeout), (3, race)];
    faults.extend((0..4).map(|step| (step, Treatment::s3_error(400, "KMS.ThrottlingException"))));
    faults
        .extend((0..4).map(|step| (step, slow_down.clone())).chain((1..4).map(|step| (step, Treatment::LandAndReset))));
    for (step, treatment) in faults {
        eprintln!("step {step}: {treatment:?}");
        let has_fired = rig.treat_once(STEPS[step], treatment);
        rig.logs.flush("app.inprogress", b"more")?;
        rig.push_once()?;
        assert!(has_fired.load(Ordering::Relaxed) && rig.bucket.unfinished_uploads()? == 0);
    }
    Ok(())
}

#[test]
fn a_kill_at_any_step_of_an_append_leaves_no_upload_and_sends_little_again() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.logs.flush("app.inprogress", &noise(0, 6 * MIB))?;
    rig.push_once()?;
    rig.proxy.take_received();
    let deleting: fn(&str) -> bool = |head| head.starts_with("delete") && head.contains("/app.inprogress");
    let kills = STEPS.into_iter().flat_map(|step| [(step, Treatment::Swallow), (step, Treatment::LandAndHang)]);
    for (number, (step, treatment)) in kills.chain([(deleting, Treatment::Swallow)]).enumerate() {
        let has_fired = rig.treat_once(step, treatment);
        rig.logs.flush("app.inprogress", b"more")?;
        if number == 2 * STEPS.len() {
            rig.logs.rename("app.inprogress", "app")?;
        }
        let mut push = rig.howdah.start(&format!("push {}", rig.ends))?;
        push.wait_for("the request", |_| Ok(has_fired.load(Ordering::Relaxed)))?;
        // This gives a request that should reach the store the time to do so.
        std::thread::sleep(Duration::from_millis(500));
        drop(push);
        rig.push_once()?;
        assert_eq!(rig.bucket.unfinished_uploads()?, 0, "kill {number}");
    }
    assert!(rig.proxy.take_received() < MIB as u64);
    Ok(())
}

#[test]
fn another_programs_uploads_stay_open_even_on_the_key_of_a_killed_append() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.logs.flush("app.inprogress", &noise(0, 6 * MIB))?;
    rig.push_once()?;
    let mut foreign = BTreeSet::from([rig.bucket.start_upload("copy/job/part-0")?]);
    // The first kill comes before howdah has learned the id of its upload, and the second after.
    for step in [STEPS[0], STEPS[2]] {
        foreign.insert(rig.bucket.start_upload("copy/app.inprogress")?);
        let has_fired = rig.treat_once(step, Treatment::LandAndHang);
        rig.logs.flush("app.inprogress", b"more")?;
        let mut push = rig.howdah.start(&format!("push {}", rig.ends))?;
        push.wait_for("its upload", |_| {
            Ok(has_fired.load(Ordering::Relaxed) && rig.bucket.unfinished_uploads()? > foreign.len())
        })?;
        drop(push);
        rig.push_once()?;
        assert_eq!(rig.bucket.upload_ids()?, foreign);
    }

    // This is the daily sweep, for which everything is now old enough. It removes only howdah's own probe.
    rig.bucket.put("copy/.howdah-writing-probe-0123", Vec::new())?;
    let access = Access { data_dir: Some(rig.howdah.path("data")), ..Bucket::access(&rig.proxy.url) };
    let storage = access.storage(&Minio::url("copy").parse()?)?;
    rig.bucket.runtime.block_on(storage.discard(Unfinished::OlderThan(Duration::ZERO)))?;
    assert_eq!(rig.bucket.upload_ids()?, foreign);
    assert_eq!(rig.bucket.keys("")?, ["copy/app.inprogress"]);
    assert_eq!(rig.howdah.path("data/uploads").read_dir()?.count(), 0);
    Ok(())
}

#[test]
fn a_stalled_request_is_cut_and_a_slow_one_is_not() -> Result<()> {
    let rig = Rig::start()?;
    let access = Access { stall_limit: Duration::from_secs(3), ..Bucket::access(&rig.proxy.url) };
    let storage = access.storage(&Minio::url("copy").parse()?)?;
    let bytes = bytes::Bytes::from(noise(0, 5 * MIB));
    rig.bucket.runtime.block_on(async {
        let has_fired = rig.treat_once(|head| head.starts_with("put") && head.contains("/stalled"), Treatment::Swallow);
        storage.put("stalled", Expect::Absent, "bytes".into()).await?;
        assert!(has_fired.load(Ordering::Relaxed));

        // Each way takes longer than the limit.
        rig.proxy.treat(|_| Treatment::Slow(3 * MIB as u64 / 2));
        storage.put("slow", Expect::Absent, bytes.clone()).await?;
        assert!(storage.read("slow", 0..u64::MAX).await?.1 == bytes);
        assert!(rig.proxy.take_received() < 6 * MIB as u64);
        Ok(())
    })
}

#[test]
fn expired_credentials_turn_health_red_and_rotated_ones_catch_up() -> Result<()> {
    let mut rig = Rig::start()?;
    let profile = |[id, secret, token]: &[String; 3]| {
        format!("[default]\naws_access_key_id={id}\naws_secret_access_key={secret}\naws_session_token={token}\n")
    };
    let policy = crate::aws::documented_policy("copy")?;
    let old = rig.bucket.session(&policy)?;
    let new = rig.bucket.session(&policy)?;
    rig.howdah.unset("AWS_ACCESS_KEY_ID");
    rig.howdah.unset("AWS_SECRET_ACCESS_KEY");
    rig.howdah.write(".aws/credentials", profile(&old))?;
    rig.logs.flush("app.inprogress", b"before")?;
    let mut push = rig.howdah.start(&format!("push {} --interval 200ms", rig.ends))?;
    wait_for_files(&mut rig.bucket.prefix("copy"), &rig.logs.files()?)?;

    let expired_id = old[0].to_lowercase();
    rig.proxy.treat(move |head| {
        if head.contains(&expired_id) { Treatment::s3_error(400, "ExpiredToken") } else { Treatment::Pass }
    });
    rig.logs.flush("app.inprogress", b" and after")?;
    wait_for("red health", || Ok(rig.howdah.attempt("status")?.code == Some(2)))?;
    assert_eq!(rig.howdah.status()?["sources"][0]["bytes"], 6);
    rig.howdah.write(".aws/credentials", profile(&new))?;
    wait_for_files(&mut rig.bucket.prefix("copy"), &one_file("app.inprogress", b"before and after"))?;
    wait_for("green health", || Ok(rig.howdah.attempt("status")?.code == Some(0)))?;

    assert!(push.stop()?.success());
    let output = push.output();
    assert!(output.contains("AWS credentials come from Profile") && output.contains("ExpiredToken"), "{output}");
    assert!(old.iter().chain(&new).all(|secret| !output.contains(secret)));
    Ok(())
}

#[test]
fn a_drain_that_runs_out_of_time_has_shipped_the_small_tails_and_the_metrics() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.proxy.treat(|_| Treatment::Slow(3 * MIB as u64 / 2));
    rig.logs.flush("small.inprogress", b"start")?;
    for name in ["logs/large-1", "logs/large-2"] {
        std::fs::File::create(rig.howdah.path(name))?.set_len(1 << 30)?;
    }
    let tables = format!("--archive {} --cluster c", Minio::url(""));
    let mut up = rig.howdah.serve(&format!("up {tables} --spark-logs logs --interval 1h"))?;
    wait_for("the small log", || {
        Ok(rig.bucket.get("c/sparklogs/small.inprogress").is_ok() && !up.points("HOST", "load_one")?.is_empty())
    })?;

    rig.logs.flush("small.inprogress", b" and tail")?;
    let start = std::time::Instant::now();
    assert_eq!(up.daemon.stop()?.code(), Some(1));
    assert!(start.elapsed() < Duration::from_secs(55));
    let output = up.daemon.output();
    let left: Vec<&str> = output.lines().filter(|line| line.starts_with("howdah: ")).collect();
    assert!(left.len() == 2 && left.iter().all(|line| line.contains("not shipped: large-")), "{output}");
    assert_same(&rig.bucket.prefix("c/sparklogs").files()?, &one_file("small.inprogress", b"start and tail"));
    assert_eq!(rig.bucket.unfinished_uploads()?, 0);
    assert!(!rig.bucket.machine()?.serve(&format!("serve {tables}"))?.points("HOST", "load_one")?.is_empty());
    Ok(())
}

#[test]
fn three_shippers_share_a_prefix_while_one_is_killed_and_logs_are_renamed_under_them() -> Result<()> {
    let mut rig = Rig::start()?;
    let start = |node| rig.howdah.start(&format!("push {} --interval 50ms --data node-{node}", rig.ends));
    rig.logs.flush("long.inprogress", &noise(0, 6 * MIB))?;
    let mut shippers = vec![start(1)?, start(2)?, start(3)?];
    let mut longest = 0;
    for round in 1..=40 {
        rig.logs.flush("long.inprogress", &noise(round, 5000))?;
        rig.logs.flush(&format!("short-{}.inprogress", round / 4), &noise(round, 5000))?;
        if round % 4 == 3 {
            rig.logs.rename(&format!("short-{}.inprogress", round / 4), &format!("short-{}", round / 4))?;
        }
        if round == 20 {
            shippers.pop();
        }
        std::thread::sleep(Duration::from_millis(100));
        let archived = rig.bucket.get("copy/long.inprogress").unwrap_or_default();
        assert!(
            archived.len() >= longest && std::fs::read(rig.howdah.path("logs/long.inprogress"))?.starts_with(&archived)
        );
        longest = archived.len();
    }
    rig.logs.rename("long.inprogress", "long")?;
    wait_for_files(&mut rig.bucket.prefix("copy"), &rig.logs.files()?)?;
    for shipper in &mut shippers {
        assert!(shipper.stop()?.success(), "{}", shipper.output());
    }
    assert_same(&rig.bucket.prefix("copy").files()?, &rig.logs.files()?);
    Ok(())
}
