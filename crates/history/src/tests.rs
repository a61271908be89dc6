//! Logs in every codec, grown, cut and damaged at any byte.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use archive::{Access, Location, Storage};
use proptest::prelude::*;
use proptest::sample::Index as Position;
use serde_json::json;
use tokio::runtime::Runtime;
use xtask::EventLog;

use crate::index::Index;
use crate::log::Log;
use crate::{Application, AttemptSummary, Error};

const CODECS: [&str; 5] = ["plain", "zstd", "lz4", "snappy", "lzf"];
const START_MS: i64 = 1_700_000_000_000;
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

fn text(tasks: u32) -> String {
    let mut log = EventLog::start("app-1", "test", "worker1", START_MS);
    log.run_job(tasks, &json!({}));
    log.end()
}

/// The file, and for the end of each block its offset and how much text is before it.
fn encode(codec: &str, text: &str, block_len: usize) -> (Vec<u8>, Vec<(usize, usize)>) {
    let mut file = if codec == "snappy" { b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".to_vec() } else { Vec::new() };
    let (mut ends, mut decoded) = (vec![(0, 0)], 0);
    for block in text.as_bytes().chunks(block_len) {
        let [little, big] = [|len: usize| (len as u32).to_le_bytes(), |len: usize| (len as u32).to_be_bytes()];
        let lz4 = lz4_flex::block::compress(block);
        let checksum = (twox_hash::XxHash32::oneshot(0x9747_b28c, block) & 0x0FFF_FFFF).to_le_bytes();
        let snappy = snap::raw::Encoder::new().compress_vec(block).unwrap();
        file.extend(match (codec, lzf::compress(block)) {
            ("zstd", _) => zstd::encode_all(block, 1).unwrap(),
            ("lz4", _) if lz4.len() < block.len() => {
                [&b"LZ4Block\x25"[..], &little(lz4.len()), &little(block.len()), &checksum, &lz4].concat()
            }
            ("lz4", _) => [&b"LZ4Block\x15"[..], &little(block.len()), &little(block.len()), &checksum, block].concat(),
            ("snappy", _) => [&big(snappy.len())[..], &snappy].concat(),
            ("lzf", Ok(lzf)) => [&b"ZV\x01"[..], &big(lzf.len())[2..], &big(block.len())[2..], &lzf].concat(),
            ("lzf", _) => [&b"ZV\0"[..], &big(block.len())[2..], block].concat(),
            _ => block.to_vec(),
        });
        decoded += block.len();
        ends.push((file.len(), decoded));
    }
    (file, ends)
}

/// Runs `read` on the only log of `dir`, once that has `files`.
fn with_log<T>(dir: &Path, files: &[(&str, &[u8])], read: impl FnOnce(&Arc<dyn Storage>, &Log) -> T) -> T {
    for (name, bytes) in files {
        archive::disk::create_dir(dir.join(name).parent().unwrap()).unwrap();
        std::fs::write(dir.join(name), bytes).unwrap();
    }
    let (storage, _entered) = (Access::default().storage(&Location::Local(dir.into())).unwrap(), RUNTIME.enter());
    read(&storage, &Log::group(RUNTIME.block_on(storage.list("", "")).unwrap())[0])
}

fn catch_up(index: &mut Index, dir: &Path, files: &[(&str, &[u8])]) -> Result<(), Error> {
    // As after a restart.
    *index = postcard::from_bytes(&postcard::to_stdvec(index).unwrap()).unwrap();
    with_log(dir, files, |storage, log| index.catch_up(storage, log))
}

fn ended_tasks(application: &Application) -> usize {
    application.stages.values().flat_map(|stage| stage.tasks(0)).filter(crate::Task::has_ended).count()
}

fn whole_task_ends(text: &str) -> usize {
    text.lines().filter(|line| line.contains("TaskEnd") && line.ends_with("}}}")).count()
}

#[test]
fn a_start_that_an_older_spark_logs_under_another_attempt_makes_no_second_task() {
    for attempt in [-1, 1] {
        let start = r#"TaskStart","Stage ID":0,"Stage Attempt ID":"#;
        let (dir, mut index) = (tempfile::tempdir().unwrap(), Index::default());
        let text = text(2).replacen(&format!("{start}0"), &format!("{start}{attempt}"), 1);
        catch_up(&mut index, dir.path(), &[("app-1", text.as_bytes())]).unwrap();
        let Application { stages, executors, .. } = &index.application;
        let counts = &executors.values().next_back().unwrap().counts;
        assert_eq!(
            (stages.values().flat_map(|stage| stage.tasks(0)).count(), counts.started, counts.active),
            (2, 2, 0)
        );
        assert!(!stages.contains_key(&(0, -1)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn a_growing_log_gives_every_whole_event_once(
        codec in prop::sample::select(&CODECS[..]),
        block_len in prop_oneof![40..400_usize, 2000..33_000_usize],
        cuts: [Position; 6],
    ) {
        let (dir, text, mut index) = (tempfile::tempdir()?, text(25), Index::default());
        let (file, ends) = encode(codec, &text, block_len);
        let mut cuts = cuts.map(|cut| 1 + cut.index(file.len()));
        cuts.sort_unstable();
        for cut in cuts {
            catch_up(&mut index, dir.path(), &[("app-1.inprogress", &file[..cut])])?;
            let decoded = if codec == "plain" { cut } else { ends.iter().rfind(|(end, _)| *end <= cut).map_or(0, |end| end.1) };
            prop_assert_eq!(ended_tasks(&index.application), whole_task_ends(&text[..decoded]));
        }
        catch_up(&mut index, dir.path(), &[("app-1", &file)])?;
        let mut fresh = Index::default();
        catch_up(&mut fresh, dir.path(), &[])?;
        prop_assert_eq!(postcard::to_stdvec(&index.application)?, postcard::to_stdvec(&fresh.application)?);
        prop_assert!(ended_tasks(&fresh.application) == 25 && fresh.application.warnings().count() == 0 && !fresh.application.is_torn);
    }

    #[test]
    fn damage_costs_only_what_is_near_it(codec in prop::sample::select(&CODECS[..]), at: Position, noise: [u8; 24]) {
        let (dir, mut index) = (tempfile::tempdir()?, Index::default());
        let (mut file, _) = encode(codec, &text(40), 3000);
        let at = file.len() / 4 + at.index(file.len() / 2);
        file[at..at + noise.len()].copy_from_slice(&noise);
        catch_up(&mut index, dir.path(), &[("app-1", &file)])?;
        let application = &index.application;
        prop_assert!(ended_tasks(application) >= 36 && application.summary.end_ms.is_some(), "{}", ended_tasks(application));
        prop_assert!(ended_tasks(application) == 40 || application.warnings().count() > 0);
    }

    #[test]
    fn any_bytes_are_read_or_refused(codec in prop::sample::select(&CODECS[..]), noise: Vec<u8>, kept in 0..40_usize) {
        let (dir, file) = (tempfile::tempdir()?, [&encode(codec, &text(1), 500).0[..kept], &noise].concat());
        let outcome = with_log(dir.path(), &[("x", &file)], AttemptSummary::read);
        prop_assert!(matches!(outcome, Err(Error::Unreadable(_))));
    }
}

#[test]
fn the_two_ends_of_a_large_log_give_its_summary() {
    let text = text(6000);
    for (codec, (name, kept)) in
        CODECS.into_iter().flat_map(|codec| [("app-1", 100), ("app-1.inprogress", 90)].map(|form| (codec, form)))
    {
        let (dir, (file, _), mut index) = (tempfile::tempdir().unwrap(), encode(codec, &text, 8000), Index::default());
        assert!(file.len() > 300_000, "{codec}");
        catch_up(&mut index, dir.path(), &[(name, &file[..file.len() * kept / 100])]).unwrap();
        assert_eq!(with_log(dir.path(), &[], AttemptSummary::read).unwrap(), index.application.summary, "{codec}");
    }
}

#[test]
fn a_rolling_log_is_read_in_order_and_a_replaced_one_anew() {
    let (dir, text, mut index) = (tempfile::tempdir().unwrap(), text(30), Index::default());
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let parts: Vec<String> = lines.chunks(6).map(<[&str]>::concat).collect();
    for (number, part) in parts.iter().enumerate() {
        catch_up(&mut index, dir.path(), &[(&format!("eventlog_v2_a/events_{}_a", number + 1), part.as_bytes())])
            .unwrap();
        assert_eq!(ended_tasks(&index.application), whole_task_ends(&parts[..=number].concat()));
    }
    // It takes the place of the first two parts only once one of them is gone.
    let compacted = lines[..5].concat();
    catch_up(&mut index, dir.path(), &[("eventlog_v2_a/events_2_a.zstd.compact", compacted.as_bytes())]).unwrap();
    assert_eq!(ended_tasks(&index.application), 30);
    for gone in [1, 5] {
        std::fs::remove_file(dir.path().join(format!("eventlog_v2_a/events_{gone}_a"))).unwrap();
    }
    catch_up(&mut index, dir.path(), &[]).unwrap();
    assert_eq!((ended_tasks(&index.application), with_log(dir.path(), &[], |_, log| log.gap)), (24, Some(5)));
}

#[test]
fn missing_events_give_no_negative_count_and_lose_no_task_that_ended() {
    let text = text(5);
    for dropped in
        ["TaskStart", "StageSubmitted", "JobStart", "ExecutorAdded", "Start\",\"Stage|StageSubmitted|JobStart"]
    {
        let kept = text.split_inclusive('\n').filter(|line| !dropped.split('|').any(|kind| line.contains(kind)));
        let (dir, mut index) = (tempfile::tempdir().unwrap(), Index::default());
        catch_up(&mut index, dir.path(), &[("a", kept.collect::<String>().as_bytes())]).unwrap();
        let application = &index.application;
        let (stage, counts) =
            (&application.stages[&(0, 0)], |counts: &crate::TaskCounts| (counts.active, counts.succeeded));
        assert_eq!(
            (counts(&stage.counts), stage.status.name(), ended_tasks(application)),
            ((0, 5), "COMPLETE", 5),
            "{dropped}"
        );
        assert!(
            application.jobs.values().all(|job| counts(&job.counts) == (0, 5) && job.active_stages == 0),
            "{dropped}"
        );
        assert!(application.executors.values().all(|executor| counts(&executor.counts) == (0, 5)), "{dropped}");
    }
}
