//! Decides what to do about one file: nothing, wait, or compare it with its object and send the rest.
//!
//! This module does no I/O and reads no clock.

use std::time::Duration;

use crate::file::{FileStat, WriteState};
use crate::layout::Phase;
use crate::pacing::{Slowdown, Urgency};

const LARGE_FILE_LEN: u64 = 256 * 1024 * 1024;
/// A local file up to this length is compared in full at each append.
const ALWAYS_COMPARED_LEN: u64 = 1024 * 1024;
/// A longer one is compared in full as often as this rate of reading allows, which is every 400 s for 101 MiB.
const COMPARED_BYTES_PER_SECOND: u64 = 256 * 1024;

/// A source file that has just been opened.
#[derive(Debug, Clone, Copy)]
pub(super) struct SourceState {
    pub stat: FileStat,
    /// The file's length, less any torn chunk that is held back.
    pub shippable_len: u64,
    pub write_state: WriteState,
    pub phase: Phase,
}

/// The object that a file is expected to continue.
#[derive(Debug, Clone, Copy)]
pub(super) struct ArchivedState {
    pub len: u64,
    /// The source file as it was when it last matched the object.
    pub source: Option<FileStat>,
    pub since_written: Duration,
    /// The time since every byte was last compared with the source file.
    pub since_compared: Duration,
}

/// What holds for all files of one cycle.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Policy {
    pub urgency: Urgency,
    /// Whether the files are the rotating logs of `--logs`.
    pub is_daemon_log: bool,
    /// Whether the destination may be a versioned bucket.
    pub keeps_versions: bool,
    /// Whether a file is of no use until its writer has closed it.
    pub waits_for_close: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    UpToDate,
    /// Check that the file begins with the archived bytes, then send the rest, if any.
    Extend(Check),
    /// The file is shorter than the object.
    Shorter,
    Wait(Slowdown),
}

/// How much of a file is compared with the fingerprint of its object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// The first and the last 4 KiB of the archived bytes.
    Edges,
    EveryByte,
}

pub(super) fn decide(file: SourceState, archived: ArchivedState, policy: Policy) -> Step {
    if file.stat.len < archived.len {
        return Step::Shorter;
    }
    let Some(before) = archived.source.filter(|before| before.id == file.stat.id) else {
        // The object was not shipped from this inode, so nothing is known about how the two relate.
        return Step::Extend(Check::EveryByte);
    };
    let has_grown = file.shippable_len > archived.len;
    if has_grown && let Some(slowdown) = slowdown(file, archived, policy) {
        return Step::Wait(slowdown);
    }
    if is_full_comparison_due(file, before, archived, policy) {
        Step::Extend(Check::EveryByte)
    } else if has_grown || before != file.stat {
        Step::Extend(Check::Edges)
    } else {
        Step::UpToDate
    }
}

/// A file in HDFS or S3 can only grow. A local file can also be overwritten in the middle, which its edges do not show.
fn is_full_comparison_due(file: SourceState, before: FileStat, archived: ArchivedState, policy: Policy) -> bool {
    if file.write_state != WriteState::Unknown {
        return false;
    }
    let has_changed_in_place = before != file.stat && before.len == file.stat.len;
    let earned_len = archived.since_compared.as_secs().saturating_mul(COMPARED_BYTES_PER_SECOND);
    let is_cheap = archived.len <= ALWAYS_COMPARED_LEN.saturating_add(earned_len);
    has_changed_in_place || (is_cheap && policy.urgency != Urgency::Drain) || file.phase == Phase::Ended
}

/// Returns the reason, if any, for which a file's new bytes have to wait. The last bytes of a log never wait.
fn slowdown(file: SourceState, archived: ArchivedState, policy: Policy) -> Option<Slowdown> {
    if policy.urgency != Urgency::Normal || file.phase == Phase::Ended || file.write_state == WriteState::Closed {
        return None;
    }
    let has_grown_a_quarter = file.shippable_len >= archived.len + archived.len.div_ceil(4);
    let candidates = [
        (Slowdown::VersionedBucket, policy.keeps_versions && !has_grown_a_quarter),
        (Slowdown::DaemonLog, policy.is_daemon_log),
        (Slowdown::LargeFile, archived.len > LARGE_FILE_LEN),
    ];
    let is_in_force = |(slowdown, applies): &(Slowdown, bool)| *applies && archived.since_written < slowdown.interval();
    candidates.into_iter().find(is_in_force).map(|(slowdown, _)| slowdown)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file::FileId;

    const MIB: u64 = 1024 * 1024;
    const EDGES: Step = Step::Extend(Check::Edges);
    const EVERY_BYTE: Step = Step::Extend(Check::EveryByte);

    /// A live file of HDFS that has grown from `from` to `to` since it was shipped `age` seconds ago.
    fn case(from: u64, to: u64, age: u64) -> (SourceState, ArchivedState, Policy) {
        let stat = |len| FileStat { id: FileId(1), changed_ns: 0, len };
        let age = Duration::from_secs(age);
        let seen = SourceState { stat: stat(to), shippable_len: to, write_state: WriteState::Open, phase: Phase::Live };
        (
            seen,
            ArchivedState { len: from, source: Some(stat(from)), since_written: age, since_compared: age },
            Policy::default(),
        )
    }

    #[track_caller]
    fn check(
        mut case: (SourceState, ArchivedState, Policy),
        change: impl FnOnce(&mut (SourceState, ArchivedState, Policy)),
        expected: Step,
    ) {
        change(&mut case);
        assert_eq!(decide(case.0, case.1, case.2), expected);
    }

    #[test]
    fn length_and_identity_choose_the_step() {
        check(case(9, 9, 5), |_| {}, Step::UpToDate);
        check(case(9, 10, 5), |_| {}, EDGES);
        check(case(9, 8, 5), |_| {}, Step::Shorter);
        check(case(9, 9, 5), |c| c.0.stat.id = FileId(2), EVERY_BYTE);
        check(case(9, 10, 5), |c| c.1.source = None, EVERY_BYTE);
    }

    #[test]
    fn a_local_file_is_compared_in_full_as_often_as_is_cheap() {
        let local = |from, to, age| {
            let mut case = case(from, to, age);
            case.0.write_state = WriteState::Unknown;
            case
        };
        check(local(MIB, 2 * MIB, 0), |_| {}, EVERY_BYTE);
        check(local(101 * MIB, 102 * MIB, 399), |_| {}, EDGES);
        check(local(101 * MIB, 102 * MIB, 400), |_| {}, EVERY_BYTE);
        check(local(101 * MIB, 101 * MIB, 400), |_| {}, EVERY_BYTE);
        check(local(101 * MIB, 102 * MIB, 400), |c| c.2.urgency = Urgency::Drain, EDGES);
        check(local(101 * MIB, 101 * MIB, 5), |c| c.0.stat.changed_ns = 1, EVERY_BYTE);
        check(local(101 * MIB, 102 * MIB, 5), |c| c.0.phase = Phase::Ended, EVERY_BYTE);
    }

    #[test]
    fn large_files_daemon_logs_and_versioned_buckets_are_paced() {
        check(case(256 * MIB, 300 * MIB, 5), |_| {}, EDGES);
        check(case(257 * MIB, 300 * MIB, 59), |_| {}, Step::Wait(Slowdown::LargeFile));
        check(case(257 * MIB, 300 * MIB, 60), |_| {}, EDGES);
        check(case(9, 99, 299), |c| c.2.is_daemon_log = true, Step::Wait(Slowdown::DaemonLog));
        check(case(9, 99, 300), |c| c.2.is_daemon_log = true, EDGES);
        check(case(100, 124, 899), |c| c.2.keeps_versions = true, Step::Wait(Slowdown::VersionedBucket));
        check(case(100, 125, 5), |c| c.2.keeps_versions = true, EDGES);
        check(case(100, 101, 900), |c| c.2.keeps_versions = true, EDGES);
    }

    #[test]
    fn an_end_or_a_drain_never_waits() {
        let slow = || {
            let mut case = case(257 * MIB, 258 * MIB, 0);
            case.2 = Policy { is_daemon_log: true, keeps_versions: true, ..case.2 };
            case
        };
        check(slow(), |c| c.0.phase = Phase::Ended, EDGES);
        check(slow(), |c| c.0.write_state = WriteState::Closed, EDGES);
        check(slow(), |c| c.2.urgency = Urgency::Urgent, EDGES);
    }
}
