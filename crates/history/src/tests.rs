//! Tests the reading of event logs in every codec, as they grow, are cut short or are damaged at any byte.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use archive::{Access, Location, Storage};
use proptest::prelude::*;
use proptest::sample::Index;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::runtime::Runtime;
use xtask::EventLog;

use crate::index::{Charge, LogIndex};
use crate::log::{Log, ReadBudget};
use crate::{Application, Error, Task, TaskCounts, TaskStatus};

pub(crate) const CODECS: [&str; 5] = ["plain", "zstd", "lz4", "snappy", "lzf"];
/// For each codec, an offset in a block and the bytes that make it claim about 64 KB, which no test's file has.
pub(crate) const DAMAGED_LENGTHS: [(&str, usize, &[u8]); 4] =
    [("snappy", 2, &[0xff]), ("lzf", 3, &[0xff]), ("lz4", 9, &[0, 0xff, 0, 0, 0, 0xff]), ("zstd", 8, &[0x08])];
const START_MS: i64 = 1_700_000_000_000;
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// The text of the log of an application that ran one job.
pub(crate) fn log_text(tasks: u32) -> String {
    let mut log = EventLog::start("app-1", "test", "worker1", START_MS);
    log.run_job(tasks, &json!({}));
    log.end()
}

/// A log's file, as Spark would write it in some codec.
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    /// The offset of each block, and last that of the file's end. With each comes the length of the text before it.
    pub boundaries: Vec<(usize, usize)>,
}

pub(crate) fn encode(codec: &str, text: &str, block_len: usize) -> Encoded {
    let mut bytes = if codec == "snappy" { b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec() } else { Vec::new() };
    let mut boundaries = vec![(bytes.len(), 0)];
    let mut text_len = 0;
    for block in text.as_bytes().chunks(block_len) {
        bytes.extend(encode_block(codec, block));
        text_len += block.len();
        boundaries.push((bytes.len(), text_len));
    }
    Encoded { bytes, boundaries }
}

fn encode_block(codec: &str, text: &[u8]) -> Vec<u8> {
    let little_endian = |bytes: &[u8]| (bytes.len() as u32).to_le_bytes();
    let big_endian = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
    match codec {
        "zstd" => zstd::encode_all(text, 1).unwrap(),
        "lz4" => {
            let compressed = lz4_flex::block::compress(text);
            let (method, stored) = if compressed.len() < text.len() { (0x25, &compressed[..]) } else { (0x15, text) };
            let checksum = (twox_hash::XxHash32::oneshot(0x9747_b28c, text) & 0x0FFF_FFFF).to_le_bytes();
            [&b"LZ4Block"[..], &[method], &little_endian(stored), &little_endian(text), &checksum, stored].concat()
        }
        "snappy" => {
            let compressed = snap::raw::Encoder::new().compress_vec(text).unwrap();
            [&big_endian(&compressed)[..], &compressed].concat()
        }
        "lzf" => match lzf::compress(text) {
            Ok(compressed) => {
                [&b"ZV\x01"[..], &big_endian(&compressed)[2..], &big_endian(text)[2..], &compressed].concat()
            }
            Err(_) => [&b"ZV\0"[..], &big_endian(text)[2..], text].concat(),
        },
        _ => text.to_vec(),
    }
}

/// How much of the text can be decoded from the first `len` bytes of `file`.
fn decodable_len(codec: &str, file: &Encoded, len: usize) -> usize {
    match codec {
        "plain" => len,
        // zstd also yields the start of an unfinished block, if that was stored without compression.
        "zstd" => {
            let mut text = Vec::new();
            zstd::Decoder::new(&file.bytes[..len]).unwrap().read_to_end(&mut text).ok();
            text.len()
        }
        _ => file.boundaries.iter().rfind(|(offset, _)| *offset <= len).map_or(0, |(_, text_len)| *text_len),
    }
}

/// Whether damage that starts at `offset` can turn a block's header into that of an uncompressed block. That would pass
/// the blocks after it off as its text, and zstd as Spark uses it and LZF have no checksum to show it.
fn can_forge_uncompressed_block(codec: &str, file: &Encoded, offset: usize) -> bool {
    let from_magic_to_block_type = match codec {
        "zstd" => 4..=6,
        "lzf" => 2..=2,
        _ => return false,
    };
    let mut offsets_in_blocks = file.boundaries.iter().filter_map(|(start, _)| offset.checked_sub(*start));
    offsets_in_blocks.any(|offset| from_magic_to_block_type.contains(&offset))
}

/// Writes `files` into `dir`, and runs `read` on the only log there.
fn with_log<T>(dir: &Path, files: &[(&str, &[u8])], read: impl FnOnce(&Arc<dyn Storage>, &Log) -> T) -> T {
    for (name, bytes) in files {
        archive::disk::create_dir(dir.join(name).parent().unwrap()).unwrap();
        std::fs::write(dir.join(name), bytes).unwrap();
    }
    let storage = Access::default().storage(&Location::Local(dir.into())).unwrap();
    let _entered = RUNTIME.enter();
    read(&storage, &Log::find_event_logs(RUNTIME.block_on(storage.list("", "")).unwrap())[0])
}

fn budget() -> ReadBudget {
    ReadBudget::new(64 << 20)
}

fn read_summary(storage: &Arc<dyn Storage>, log: &Log) -> Result<crate::AttemptSummary, Error> {
    crate::catalog::read_summary(storage, log, &budget())
}

/// Writes `files` into `dir`, and updates `index`. The index is first stored and loaded, as across a restart.
fn update(index: &mut LogIndex, dir: &Path, files: &[(&str, &[u8])]) -> Result<(), Error> {
    *index = postcard::from_bytes(&postcard::to_stdvec(index).unwrap()).unwrap();
    index.application.restore(&Arc::default(), None);
    with_log(dir, files, |storage, log| index.update(storage, log, &budget(), &mut Charge::default()))
}

/// Replays a closed log of one file.
fn replay(file: &[u8]) -> Application {
    let mut index = LogIndex::default();
    update(&mut index, tempfile::tempdir().unwrap().path(), &[("app-1", file)]).unwrap();
    index.application
}

fn count_tasks(application: &Application, is_counted: impl Fn(&Task) -> bool) -> usize {
    let mut count = 0;
    for stage in application.stages.values() {
        application.for_each_task(&stage.unwrap(), 0, |task| count += usize::from(is_counted(task))).unwrap();
    }
    count
}

fn ended_tasks(application: &Application) -> usize {
    count_tasks(application, |task| ![TaskStatus::Running, TaskStatus::GettingResult].contains(&task.status))
}

fn whole_task_ends(text: &str) -> usize {
    let is_whole = |line: &&str| line.ends_with('\n') || serde_json::from_str::<IgnoredAny>(line).is_ok();
    text.split_inclusive('\n').filter(|line| line.contains("TaskEnd")).filter(is_whole).count()
}

#[test]
fn a_start_that_an_older_spark_logs_under_another_attempt_makes_no_second_task() {
    for attempt in [-1, 1] {
        let start = r#"TaskStart","Stage ID":0,"Stage Attempt ID":"#;
        let text = log_text(2).replacen(&format!("{start}0"), &format!("{start}{attempt}"), 1);
        let application = replay(text.as_bytes());
        let counts = &application.executors.get("1").unwrap().unwrap().counts;
        assert_eq!((count_tasks(&application, |_| true), counts.started, counts.active), (2, 2, 0));
        assert!(application.stages.get(&(0, -1)).unwrap().is_none());
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn a_growing_log_gives_every_whole_event_once(
        codec in prop::sample::select(&CODECS[..]),
        block_len in prop_oneof![40..400_usize, 2000..33_000_usize],
        cuts: [Index; 6],
    ) {
        let dir = tempfile::tempdir()?;
        let text = log_text(25);
        let file = encode(codec, &text, block_len);
        let mut cuts = cuts.map(|cut| 1 + cut.index(file.bytes.len()));
        cuts.sort_unstable();
        let mut index = LogIndex::default();
        for cut in cuts {
            update(&mut index, dir.path(), &[("app-1.inprogress", &file.bytes[..cut])])?;
            let decodable = &text[..decodable_len(codec, &file, cut)];
            prop_assert_eq!(ended_tasks(&index.application), whole_task_ends(decodable));
        }
        update(&mut index, dir.path(), &[("app-1", &file.bytes)])?;
        let at_once = replay(&file.bytes);
        prop_assert_eq!(postcard::to_stdvec(&index.application)?, postcard::to_stdvec(&at_once)?);
        prop_assert!(ended_tasks(&at_once) == 25 && at_once.warnings().count() == 0 && !at_once.is_truncated);
    }

    #[test]
    fn damage_costs_only_what_is_near_it(codec in prop::sample::select(&CODECS[..]), at: Index, noise: [u8; 24]) {
        let mut file = encode(codec, &log_text(40), 3000);
        let at = file.bytes.len() / 4 + at.index(file.bytes.len() / 2);
        file.bytes[at..at + noise.len()].copy_from_slice(&noise);
        let application = replay(&file.bytes);
        let tasks = ended_tasks(&application);
        if !can_forge_uncompressed_block(codec, &file, at) {
            prop_assert!(tasks >= 36 && application.summary.end_ms.is_some(), "{} tasks are left", tasks);
        }
        prop_assert!(tasks == 40 || application.warnings().count() > 0);
    }

    #[test]
    fn any_bytes_are_read_or_refused(codec in prop::sample::select(&CODECS[..]), noise: Vec<u8>, kept in 0..40_usize) {
        let dir = tempfile::tempdir()?;
        let file = [&encode(codec, &log_text(1), 500).bytes[..kept], &noise].concat();
        let outcome = with_log(dir.path(), &[("x", &file)], read_summary);
        prop_assert!(matches!(outcome, Err(Error::Unreadable(_))));
    }
}

#[test]
fn a_damaged_length_that_points_past_the_end_of_a_closed_log_costs_only_its_own_block() {
    for (codec, offset_in_block, change) in DAMAGED_LENGTHS {
        let mut file = encode(codec, &log_text(40), 3000);
        let at = file.boundaries[10].0 + offset_in_block;
        file.bytes[at..at + change.len()].copy_from_slice(change);
        let application = replay(&file.bytes);
        assert!(ended_tasks(&application) >= 38, "{codec}: {} tasks are left", ended_tasks(&application));
        assert!(application.warnings().any(|warning| warning.contains("is damaged near byte")), "{codec}");
        assert!(application.summary.end_ms.is_some() && !application.is_truncated, "{codec}");
        let listed = with_log(tempfile::tempdir().unwrap().path(), &[("app-1", &file.bytes)], read_summary);
        // This log shows no settings, and for all that the list can tell they were in the lost block.
        let acl = crate::model::ViewAcl::unknown();
        assert_eq!(listed.unwrap(), crate::AttemptSummary { acl, ..application.summary.clone() }, "{codec}");
    }
}

#[test]
fn a_closed_log_that_is_cut_short_is_not_taken_for_a_damaged_one() {
    let text = log_text(10);
    for codec in CODECS {
        let file = encode(codec, &text, 3000);
        for cut in (file.boundaries[5].0 + 1..file.boundaries[6].0).step_by(97) {
            let application = replay(&file.bytes[..cut]);
            assert_eq!(application.warnings().count(), 0, "{codec} up to {cut}");
            assert_eq!(ended_tasks(&application), whole_task_ends(&text[..decodable_len(codec, &file, cut)]));
        }
    }
}

#[test]
fn an_event_that_is_whole_counts_before_its_zstd_frame_has_ended() {
    let text = log_text(1);
    let event_end = text.find("}}}\n").unwrap() + 3;
    // Blocks this short do not compress, so their text can be read byte by byte.
    let block_len = (20..50).find(|len| (1..len - 1).contains(&(event_end % len))).unwrap();
    let file = encode("zstd", &text, block_len);
    let (frame_end, _) = file.boundaries[event_end / block_len + 1];
    let mut index = LogIndex::default();
    update(&mut index, tempfile::tempdir().unwrap().path(), &[("app-1.inprogress", &file.bytes[..frame_end - 1])])
        .unwrap();
    assert_eq!(ended_tasks(&index.application), 1);
}

#[test]
fn the_two_ends_of_a_large_log_give_its_summary() {
    let text = log_text(6000);
    for codec in CODECS {
        let file = encode(codec, &text, 8000).bytes;
        assert!(file.len() > 300_000, "{codec}");
        for (name, kept_percent) in [("app-1", 100), ("app-1.inprogress", 90)] {
            let dir = tempfile::tempdir().unwrap();
            let mut index = LogIndex::default();
            update(&mut index, dir.path(), &[(name, &file[..file.len() * kept_percent / 100])]).unwrap();
            assert_eq!(with_log(dir.path(), &[], read_summary).unwrap(), index.application.summary, "{codec}");
        }
    }
}

#[test]
fn a_rolling_log_is_read_in_order_and_a_replaced_one_anew() {
    let dir = tempfile::tempdir().unwrap();
    let text = log_text(30);
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let parts: Vec<String> = lines.chunks(6).map(<[&str]>::concat).collect();
    let mut index = LogIndex::default();
    for (number, part) in parts.iter().enumerate() {
        let name = format!("eventlog_v2_a/events_{}_a", number + 1);
        update(&mut index, dir.path(), &[(&name, part.as_bytes())]).unwrap();
        assert_eq!(ended_tasks(&index.application), whole_task_ends(&parts[..=number].concat()));
    }
    // The compacted file takes the place of the first two parts only once one of them is gone.
    let compacted = lines[..5].concat();
    update(&mut index, dir.path(), &[("eventlog_v2_a/events_2_a.zstd.compact", compacted.as_bytes())]).unwrap();
    assert_eq!(ended_tasks(&index.application), 30);
    for gone in [1, 5] {
        std::fs::remove_file(dir.path().join(format!("eventlog_v2_a/events_{gone}_a"))).unwrap();
    }
    update(&mut index, dir.path(), &[]).unwrap();
    assert_eq!((ended_tasks(&index.application), with_log(dir.path(), &[], |_, log| log.gap)), (24, Some(5)));
}

#[test]
fn missing_events_give_no_negative_count_and_lose_no_task_that_ended() {
    let text = log_text(5);
    let active_and_succeeded = |counts: &TaskCounts| (counts.active, counts.succeeded);
    for dropped in
        ["TaskStart", "StageSubmitted", "JobStart", "ExecutorAdded", "Start\",\"Stage|StageSubmitted|JobStart"]
    {
        let kept = text.split_inclusive('\n').filter(|line| !dropped.split('|').any(|kind| line.contains(kind)));
        let application = replay(kept.collect::<String>().as_bytes());
        let stage = application.stages.get(&(0, 0)).unwrap().unwrap();
        assert_eq!(
            (active_and_succeeded(&stage.counts), stage.status.name(), ended_tasks(&application)),
            ((0, 5), "COMPLETE", 5),
            "{dropped}"
        );
        for job in application.jobs.values().map(Result::unwrap) {
            assert_eq!((active_and_succeeded(&job.counts), job.active_stages), ((0, 5), 0), "{dropped}");
        }
        for executor in application.executors.values().map(Result::unwrap) {
            assert_eq!(active_and_succeeded(&executor.counts), (0, 5), "{dropped}");
        }
    }
}
