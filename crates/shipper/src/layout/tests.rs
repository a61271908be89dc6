//! Tables of listings and the plans that they lead to.

use super::{Layout, Phase, Task};
use crate::file::{Entry, EntryKind, FileId, FileStat};
use crate::paths::Keys;

/// Plans `source` against `archive`, both lists of paths, and writes each unit as one line.
/// In a line, `key~` is a live upload and `-key` is a key to retire.
/// In `source`, `path=7` gives the file that id. `R/` stands for a rolling log's directory.
fn plan(layout: Layout, source: &str, archive: &str) -> Vec<String> {
    let expand = |path: &str| path.replace("R/", "eventlog_v2_a/");
    let entries = (100..).zip(source.split_whitespace()).map(|(id, word)| {
        let (path, id) = word.split_once('=').map_or((word, id), |(path, id)| (path, id.parse().unwrap()));
        Entry {
            path: expand(path),
            stat: FileStat { id: FileId(id), changed_ns: 0, len: 1 },
            kind: EntryKind::Requested,
        }
    });
    let archived = archive.split_whitespace().map(|key| (expand(key), ())).collect();
    let plan = layout.plan(entries.filter(|entry| layout.covers(&entry.path)).collect(), &Keys(&archived));
    let word = |task: &Task| match task {
        Task::Ship(upload) if upload.phase == Phase::Live => format!("{}~", upload.key),
        Task::Ship(upload) => upload.key.clone(),
        Task::Retire { key, .. } => format!("-{key}"),
        Task::Rotate(entries) => format!("{} files", entries.len()),
    };
    let lines = plan.units.iter().map(|unit| unit.tasks.iter().map(word).collect::<Vec<_>>().join(" "));
    lines.chain(plan.notices).map(|line| line.replace("eventlog_v2_a", "R")).collect()
}

#[track_caller]
fn check(source: &str, archive: &str, expected: &[&str]) {
    assert_eq!(plan(Layout::Spark, source, archive), expected);
}

#[test]
fn a_final_name_is_written_before_its_in_progress_key_is_removed() {
    check("a.inprogress", "", &["a.inprogress~"]);
    check("a", "a.inprogress", &["a -a.inprogress"]);
    check("a=1 a.inprogress=1", "a.inprogress", &["a -a.inprogress"]);
}

#[test]
fn an_in_progress_key_is_removed_even_if_its_source_is_gone() {
    check("", "a a.inprogress", &["-a.inprogress"]);
    check("", "R/appstatus_a R/appstatus_a.inprogress", &["-R/appstatus_a.inprogress"]);
    check("", "killed.inprogress", &[]);
}

#[test]
fn an_in_progress_key_is_never_written_again() {
    check("a.inprogress", "a", &["-a.inprogress .howdah/rerun/a.inprogress~"]);
    check("a", "a .howdah/rerun/a.inprogress", &["a -a.inprogress -.howdah/rerun/a.inprogress"]);
}

#[test]
fn parts_go_in_numeric_order_and_the_final_marker_last() {
    let parts = "R/events_10_a R/events_9_a R/events_8_a.compact";
    let live = "R/appstatus_a.inprogress~ R/events_8_a.compact R/events_9_a R/events_10_a~";
    check(&format!("{parts} R/appstatus_a.inprogress"), "", &[live]);
    let ended = "R/events_8_a.compact R/events_9_a R/events_10_a R/appstatus_a -R/appstatus_a.inprogress";
    check(&format!("R/appstatus_a {parts}"), "", &[ended]);
}

#[test]
fn an_incomplete_rolling_log_is_mirrored_and_its_gap_named() {
    check("R/appstatus_a.inprogress", "", &["R/appstatus_a.inprogress~"]);
    check("R/events_1_a", "", &["R/events_1_a~"]);
    let notice = "R lacks part 2, so a History Server will not list it";
    check("R/events_1_a R/events_3_a", "", &["R/events_1_a R/events_3_a~", notice]);
    check("R/events_3_a", "R/events_1_a R/events_2_a", &["R/events_3_a~"]);
}

#[test]
fn a_compacted_file_is_mirrored_only_as_the_sole_copy() {
    let source = "R/events_2_a.compact R/events_3_a R/events_3_a.compact.inprogress";
    check(source, "R/events_1_a R/events_2_a R/events_3_a", &["R/events_3_a~"]);
    check(&format!("{source} R/events_1_a R/events_2_a"), "", &["R/events_1_a R/events_2_a R/events_3_a~"]);
    // Part 2 may have been archived only in part.
    check(source, "R/events_1_a R/events_2_a", &["R/events_2_a.compact R/events_3_a~"]);
    check(source, "R/events_1_a.compact R/events_2_a R/events_3_a", &["R/events_3_a~"]);
}

#[test]
fn hadoops_checksum_files_are_left_out() {
    check(".a.inprogress.crc .hidden sum.crc", "", &[".hidden -.hidden.inprogress", "sum.crc -sum.crc.inprogress"]);
}

#[test]
fn a_timeline_application_keeps_one_place() {
    let key = "application_1_2/appattempt_1_2_1/summarylog";
    let active = format!("active/user/{key}");
    let done = format!("done/1/0000/000/{key}");
    let plan = |source: String| plan(Layout::Timeline, &source, "");
    assert_eq!(plan(active.clone()), [key]);
    assert_eq!(plan(done.clone()), [key]);
    assert_eq!(plan(format!("{active}=1 {done}=1")), [key]);
    assert_eq!(plan(format!("{active} {done}")), [key.to_owned(), format!("{key}_active")]);
    assert_eq!(plan("yarn-direct-logs/x other/y".into()), ["yarn-direct-logs/x"]);
}
