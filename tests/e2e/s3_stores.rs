//! Stores and bucket policies that differ from plain S3. A proxy in front of MinIO plays their part.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use archive::state_file::Loaded;
use archive::{Access, ErrorKind, Expect, Write, state_object};
use bytes::Bytes;
use xtask::proxy::Treatment;
use xtask::{Howdah, Minio, wait_for};

use crate::aws::documented_policy;
use crate::places::{Bucket, wait_for_files};
use crate::s3_faults::{MIB, Rig};
use crate::suite::{self, Destination, Source, noise};

/// The value of a header in the head of a request.
fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).map(str::trim)
}

/// Whether a request is one that decides an object's encryption and ACL.
fn creates_object(head: &str) -> bool {
    (head.starts_with("put") && !head.contains("partnumber="))
        || (head.starts_with("post") && head.contains("?uploads"))
}

/// Checks that a command fails, and that its last words are an error with all of `expected` in it.
fn assert_fails(howdah: &Howdah, command: &str, expected: &[&str]) -> Result<()> {
    let outcome = howdah.attempt(command)?;
    let error = outcome.stderr.lines().last().unwrap_or_default();
    assert!(outcome.code == Some(1) && expected.iter().all(|text| error.contains(text)), "{command}: {outcome:?}");
    Ok(())
}

fn tables() -> String {
    format!("--archive {} --cluster c", Minio::url("archive"))
}

#[test]
fn every_writer_refuses_a_store_whose_conditions_do_not_work() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.logs.flush("app", b"log")?;
    assert!(rig.howdah.serve(&format!("serve {}", tables()))?.daemon.stop()?.success());
    let keys_before = rig.bucket.keys("")?;

    let accepted = Treatment::Answer(200, String::new());
    let refused = Treatment::s3_error(412, "PreconditionFailed");
    let unknown = Treatment::s3_error(501, "NotImplemented");
    let invalid = Treatment::s3_error(400, "InvalidArgument");
    for (name, treatment, fault) in [
        ("if-none-match", &accepted, "ignores If-None-Match"),
        ("if-match", &accepted, "ignores If-Match"),
        ("if-none-match", &refused, "refuses If-None-Match"),
        ("if-match", &refused, "refuses If-Match"),
        ("if-none-match", &invalid, "refuses If-None-Match"),
        ("if-match", &unknown, "does not implement If-Match"),
    ] {
        let treatment = treatment.clone();
        rig.proxy.treat(move |head| if header(head, name).is_some() { treatment.clone() } else { Treatment::Pass });
        for command in [
            format!("serve {}", tables()),
            format!("agent --spark-logs logs {}", tables()),
            format!("compact --data elsewhere {}", tables()),
            format!("push {}", rig.ends),
            format!("push --once {}", rig.ends),
        ] {
            assert_fails(&rig.howdah, &command, &["conditional writes", fault])?;
        }
        let diagnosis = rig.howdah.attempt(&format!("doctor {}", tables()))?;
        assert!(diagnosis.code != Some(0) && diagnosis.stdout.contains(fault), "{diagnosis:?}");

        // A writer that has not asked first is stopped as well.
        let storage = Bucket::access(&rig.proxy.url).storage(&Minio::url("unasked").parse()?)?;
        let written = rig.bucket.runtime.block_on(storage.put("commit", Expect::Absent, "bytes".into()));
        assert_eq!(written.err().map(|error| error.kind), Some(ErrorKind::Refused));
        assert_eq!(rig.bucket.keys("")?, keys_before, "{fault}");
    }
    Ok(())
}

#[test]
fn a_wrong_kms_key_is_not_blamed_on_conditional_writes() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.logs.flush("app", b"log")?;
    assert_fails(&rig.howdah, &format!("push --once {} --kms-key missing", rig.ends), &["S3 answered", "--kms-key"])
}

#[test]
fn a_store_that_refuses_an_etag_in_quotes_works() -> Result<()> {
    let mut rig = Rig::start()?;
    rig.proxy.treat(|head| {
        if head.contains("if-match: \"") { Treatment::s3_error(412, "PreconditionFailed") } else { Treatment::Pass }
    });
    suite::check_storage(&Bucket::access(&rig.proxy.url), &Minio::url("storage"))?;
    for len in [10, 6 * MIB, 10] {
        rig.logs.flush("app.inprogress", &noise(0, len))?;
        rig.push_once()?;
    }
    for days in [20, 30] {
        let mut server = rig.howdah.serve(&format!("serve {} --retention raw={days}d", tables()))?;
        assert!(server.daemon.stop()?.success());
        let terms = String::from_utf8(rig.bucket.get("archive/c/metrics/terms.json")?)?;
        assert!(terms.contains(&format!("\"raw\":{days}")), "{terms}");
    }
    Ok(())
}

#[test]
fn a_state_file_that_can_never_be_written_is_given_up() -> Result<()> {
    let rig = Rig::start()?;
    let storage = Bucket::access(&rig.proxy.url).storage(&Minio::url("notes").parse()?)?;
    rig.proxy.treat(|head| {
        let is_write = head.starts_with("put") && head.contains("/note.json");
        if is_write { Treatment::s3_error(412, "PreconditionFailed") } else { Treatment::Pass }
    });
    let revised = state_object::update(&*storage, "note.json", |_: Loaded<u32>| Ok::<_, archive::Error>(1));
    let message = rig.bucket.runtime.block_on(revised).err().map(|error| error.to_string()).unwrap_or_default();
    assert!(message.contains("note.json: 20 conditional writes in a row were refused"), "{message}");
    Ok(())
}

#[test]
fn nodes_that_probe_at_once_all_pass_and_leave_one_object_at_most() -> Result<()> {
    let rig = Rig::start()?;
    let may_delete = documented_policy("shared")?;
    let may_not_delete = may_delete.replace(r#""s3:DeleteObject", "#, "");
    for (policy, left) in [(may_delete, &[][..]), (may_not_delete, &["shared/.howdah-writing-probe"])] {
        // Under KMS each write changes the ETag, so the nodes that share a key really race.
        let access = Access { kms_key: Some(Minio::KMS_KEY.into()), ..rig.bucket.limited_access(&policy)? };
        let location = Minio::url("shared").parse()?;
        let mut nodes = tokio::task::JoinSet::new();
        for _ in 0..20 {
            let storage = access.storage(&location)?;
            nodes.spawn_on(async move { storage.check_writable().await }, rig.bucket.runtime.handle());
        }
        rig.bucket.runtime.block_on(nodes.join_all()).into_iter().collect::<Result<(), _>>()?;
        assert_eq!(rig.bucket.keys("")?, left);
        assert!(rig.bucket.runtime.block_on(access.storage(&location)?.list("", ""))?.is_empty());
    }
    Ok(())
}

#[test]
fn a_lost_reply_does_not_mislead_the_probe() -> Result<()> {
    let rig = Rig::start()?;
    let access = Access { kms_key: Some(Minio::KMS_KEY.into()), ..Bucket::access(&rig.proxy.url) };
    for lost in 1..=6 {
        let mut count = 0;
        rig.proxy.treat(move |_| {
            count += 1;
            if count == lost { Treatment::LandAndReset } else { Treatment::Pass }
        });
        rig.bucket.runtime.block_on(access.storage(&Minio::url("probe").parse()?)?.check_writable())?;
        assert_eq!(rig.bucket.keys("")?, [""; 0], "reply {lost}");
    }
    Ok(())
}

/// Plays Cloudflare R2, which wants equal parts and takes no condition on a part copy.
#[derive(Default)]
struct R2 {
    /// The length of each part of the upload under way, by its number.
    parts: BTreeMap<u64, u64>,
    /// The length of the only object, as the last upload left it.
    object_len: u64,
    refusals: u32,
}

impl R2 {
    fn treat(&mut self, head: &str) -> Treatment {
        let number = |text: &str| text.split(['&', ' ']).next()?.parse::<u64>().ok();
        if head.contains("x-amz-copy-source-if-match:") {
            return Treatment::s3_error(501, "NotImplemented");
        }
        if let Some(part) = head.split_once("partnumber=").and_then(|(_, rest)| number(rest)) {
            let range = header(head, "x-amz-copy-source-range").and_then(|range| range.strip_prefix("bytes="));
            let len = match range.and_then(|range| range.split_once('-')) {
                Some((first, last)) => number(last).zip(number(first)).map(|(last, first)| last + 1 - first),
                None if head.contains("x-amz-copy-source:") => Some(self.object_len),
                None => header(head, "content-length").and_then(number),
            };
            self.parts.insert(part, len.unwrap_or_default());
        } else if head.starts_with("post") && head.contains("uploadid=") {
            let lengths: Vec<u64> = std::mem::take(&mut self.parts).into_values().collect();
            let is_equal = lengths.iter().rev().skip(1).all(|len| *len == lengths[0]);
            if !is_equal || lengths.last() > lengths.first() {
                self.refusals += 1;
                return Treatment::s3_error(400, "InvalidPart");
            }
            self.object_len = lengths.iter().sum();
        }
        Treatment::Pass
    }
}

#[test]
fn a_log_grows_in_a_store_that_wants_equal_parts() -> Result<()> {
    let mut rig = Rig::start()?;
    let store = Arc::new(Mutex::new(R2::default()));
    let shared = store.clone();
    rig.proxy.treat(move |head| shared.lock().map_or(Treatment::Swallow, |mut store| store.treat(head)));
    // The third append is the only one whose cheapest parts are unequal. Its base does not divide evenly.
    for (len, refusals) in [(6 * MIB, 0), (12 * MIB, 0), (100, 0), (7 * MIB, 1)] {
        rig.logs.flush("app.inprogress", &noise(len as u64, len))?;
        rig.push_once()?;
        assert_eq!(store.lock().map(|store| store.refusals).ok(), Some(refusals), "{len}");
    }
    rig.logs.rename("app.inprogress", "app")?;
    rig.push_once()?;
    assert_eq!(rig.bucket.unfinished_uploads()?, 0);

    // A copy of a base that has changed is caught, though the store checks nothing.
    let storage = Bucket::access(&rig.proxy.url).storage(&Minio::url("stale").parse()?)?;
    rig.bucket.runtime.block_on(async {
        let stale = storage.put("base", Expect::Absent, "old".into()).await?;
        storage.put("base", Expect::Anything, "new".into()).await?;
        let copy = Write { key: "copy", expect: Expect::Absent, base: Some(&stale) };
        let copied = storage.write(copy, &mut Bytes::new()).await;
        assert_eq!(copied.err().map(|error| error.kind), Some(ErrorKind::Conflict));
        Ok(())
    })
}

#[test]
fn each_demand_of_a_bucket_can_be_met_and_a_denial_keeps_its_reason() -> Result<()> {
    const REASON: &str = "with an explicit deny in a resource-based policy";
    let mut rig = Rig::start()?;
    rig.proxy.treat(|head| {
        let is_paid = header(head, "x-amz-request-payer") == Some("requester");
        let is_as_demanded = header(head, "x-amz-server-side-encryption") == Some("aes256")
            && header(head, "x-amz-acl") == Some("bucket-owner-full-control");
        if is_paid && (is_as_demanded || !creates_object(head)) {
            Treatment::Pass
        } else {
            Treatment::Answer(403, format!("<Error><Code>AccessDenied</Code><Message>{REASON}</Message></Error>"))
        }
    });
    rig.logs.flush("app.inprogress", &noise(0, 6 * MIB))?;
    let settings = [
        ("HOWDAH_S3_SSE", "AES256"),
        ("HOWDAH_S3_ACL", "bucket-owner-full-control"),
        ("HOWDAH_S3_REQUESTER_PAYS", "true"),
    ];
    for (name, _) in settings {
        rig.howdah.set_all(settings);
        rig.howdah.unset(name);
        assert_fails(&rig.howdah, &format!("push --once {}", rig.ends), &[REASON, "--s3-sse"])?;
    }
    let storage = Bucket::access(&rig.proxy.url).storage(&Minio::url("copy").parse()?)?;
    let head = rig.bucket.runtime.block_on(storage.head("app"));
    assert!(head.is_err_and(|error| error.to_string().contains(REASON)));

    rig.howdah.set_all(settings);
    rig.push_once()?;
    rig.logs.flush("app.inprogress", b"more")?;
    rig.logs.rename("app.inprogress", "app")?;
    rig.push_once()?;
    let mut up = rig.howdah.serve(&format!("up {}", tables()))?;
    wait_for("a sample", || Ok(!up.points("HOST", "load_one")?.is_empty()))?;
    assert!(up.daemon.stop()?.success() && !up.daemon.output().contains(REASON), "{}", up.daemon.output());
    assert_ne!(rig.howdah.rows(&tables(), "SELECT count(*) AS n FROM points")?[0]["n"], 0);
    rig.howdah.refuses(&format!("push --once {} --kms-key k", rig.ends), &["AES256 uses no KMS key"])
}

#[test]
fn a_bucket_that_does_not_tell_its_versioning_is_paced_as_its_writes_show_and_asked_again() -> Result<()> {
    for is_versioned in [true, false] {
        let mut rig = Rig::start()?;
        if is_versioned {
            rig.bucket.enable_versioning()?;
        }
        let questions = Arc::new(AtomicU32::new(0));
        let count = questions.clone();
        rig.proxy.treat(move |head| {
            if !head.contains("?versioning") {
                return Treatment::Pass;
            }
            count.fetch_add(1, Ordering::Relaxed);
            Treatment::s3_error(403, "AccessDenied")
        });
        let unused = Bucket::access(&rig.proxy.url).storage(&Minio::url("copy").parse()?)?;
        assert!(rig.bucket.runtime.block_on(unused.keeps_versions()), "without evidence it must assume versions");

        rig.logs.flush("app.inprogress", &noise(0, 1000))?;
        let mut push = rig.howdah.start(&format!("push {} --interval 100ms", rig.ends))?;
        wait_for_files(&mut rig.bucket.prefix("copy"), &rig.logs.files()?)?;
        rig.logs.flush("app.inprogress", b"!")?;
        if is_versioned {
            wait_for("pacing", || Ok(rig.howdah.attempt("status")?.stdout.contains("the bucket is versioned")))?;
        } else {
            wait_for_files(&mut rig.bucket.prefix("copy"), &rig.logs.files()?)?;
        }
        push.wait_for("its second question", |_| Ok(questions.load(Ordering::Relaxed) >= 3))?;
        assert_eq!(push.output().matches("does not know whether the bucket is versioned").count(), 1);
    }
    Ok(())
}

#[test]
fn a_first_start_waits_for_a_store_that_is_busy() -> Result<()> {
    let busy = Treatment::s3_error(503, "SlowDown");
    let throttled = Treatment::s3_error(400, "KMS.ThrottlingException");
    for (command, fault) in [("serve --listen 127.0.0.1:0", busy), ("agent --spark-logs logs", throttled)] {
        let mut rig = Rig::start()?;
        rig.logs.flush("app", b"log")?;
        let is_busy = Arc::new(AtomicBool::new(true));
        let flag = is_busy.clone();
        rig.proxy.treat(move |_| if flag.load(Ordering::Relaxed) { fault.clone() } else { Treatment::Pass });
        let mut service = rig.howdah.start(&format!("{command} {}", tables()))?;
        service.wait_for("its warning", |service| Ok(service.output().contains("the start waits for it")))?;

        is_busy.store(false, Ordering::Relaxed);
        service.wait_for("its start", |service| {
            Ok(service.output().contains("http://127.0.0.1:") || rig.bucket.get("archive/c/sparklogs/app").is_ok())
        })?;
        assert!(service.stop()?.success(), "{}", service.output());
        assert_eq!(service.output().matches("the start waits for it").count(), 1);
    }
    Ok(())
}
