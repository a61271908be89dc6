//! What to do about one file, and when. Pure: no I/O and no clock.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::layout::Phase;
use crate::source::{Stamp, Writer};

const LARGE_FILE_LEN: u64 = 256 * 1024 * 1024;
/// Reading a local file again in full is free up to this length, and rationed above it.
const FREE_PROOF_LEN: u64 = 1024 * 1024;
const PROOF_BYTES_PER_SECOND: u64 = 256 * 1024;

/// A source file, just opened.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seen {
    pub stamp: Stamp,
    /// Less than the file's length where a torn chunk is held back.
    pub shippable_len: u64,
    pub writer: Writer,
    pub phase: Phase,
}

/// The object that a file is expected to continue.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Archived {
    pub len: u64,
    /// The source as it was when it last matched.
    pub source: Option<Stamp>,
    pub since_written: Duration,
    /// Since every byte was last compared.
    pub since_proven: Duration,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Policy {
    pub haste: Haste,
    pub is_daemon_log: bool,
    pub keeps_versions: bool,
    /// A file is of no use until its writer has closed it.
    pub waits_for_close: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Haste {
    #[default]
    None,
    /// Nothing waits.
    Urgent,
    /// Nothing waits, and time is too short to compare more than is needed.
    Drain,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    UpToDate,
    /// Check that the file begins with the archived bytes, then send the rest, if any.
    Extend(Check),
    /// The file is shorter than the object.
    Shorter,
    Wait(Slowdown),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Check {
    Edges,
    EveryByte,
}

/// Why a file is shipped less often than every cycle. Each append costs requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Slowdown {
    /// Each append copies the whole object inside S3.
    LargeFile,
    /// There are many, and nobody watches them live.
    DaemonLog,
    /// Each append is stored in full as another version.
    VersionedBucket,
    /// An aggregated log gets its index when YARN closes it.
    OpenInYarn,
}

impl Slowdown {
    /// The longest that new bytes wait.
    pub fn interval(self) -> Duration {
        match self {
            Self::LargeFile => Duration::from_mins(1),
            Self::DaemonLog => Duration::from_mins(5),
            Self::VersionedBucket => Duration::from_mins(15),
            // By then HDFS has closed the file of a writer that died.
            Self::OpenInYarn => Duration::from_hours(1),
        }
    }
}

impl fmt::Display for Slowdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LargeFile => "above 256 MiB, so shipped every 60 s",
            Self::DaemonLog => "a --logs file, so shipped every 5 minutes",
            Self::VersionedBucket => {
                "the bucket is versioned, or may be, so shipped at 25 % growth or every 15 minutes"
            }
            Self::OpenInYarn => "YARN is still writing it",
        })
    }
}

pub(crate) fn plan(seen: Seen, archived: Archived, policy: Policy) -> Step {
    if seen.stamp.len < archived.len {
        return Step::Shorter;
    }
    let has_grown = seen.shippable_len > archived.len;
    let Some(before) = archived.source.filter(|before| before.id == seen.stamp.id) else {
        return Step::Extend(Check::EveryByte);
    };
    if let Some(slowdown) = slowdown(seen, archived, policy).filter(|_| has_grown) {
        return Step::Wait(slowdown);
    }
    let is_proof_due = seen.writer == Writer::Unknown && {
        let ration = archived.since_proven.as_secs().saturating_mul(PROOF_BYTES_PER_SECOND);
        let is_touched = before != seen.stamp && before.len == seen.stamp.len;
        let is_rationed = archived.len <= FREE_PROOF_LEN.saturating_add(ration) && policy.haste != Haste::Drain;
        is_touched || is_rationed || seen.phase == Phase::Ended
    };
    match (is_proof_due, has_grown || before != seen.stamp) {
        (true, _) => Step::Extend(Check::EveryByte),
        (false, true) => Step::Extend(Check::Edges),
        (false, false) => Step::UpToDate,
    }
}

fn slowdown(seen: Seen, archived: Archived, policy: Policy) -> Option<Slowdown> {
    if policy.haste != Haste::None || seen.phase == Phase::Ended || seen.writer == Writer::Gone {
        return None;
    }
    let has_grown_a_quarter = seen.shippable_len >= archived.len + archived.len.div_ceil(4);
    let candidates = [
        (Slowdown::VersionedBucket, policy.keeps_versions && !has_grown_a_quarter),
        (Slowdown::DaemonLog, policy.is_daemon_log),
        (Slowdown::LargeFile, archived.len > LARGE_FILE_LEN),
    ];
    let holds = |(slowdown, applies): (Slowdown, bool)| {
        (applies && archived.since_written < slowdown.interval()).then_some(slowdown)
    };
    candidates.into_iter().find_map(holds)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::FileId;

    const MIB: u64 = 1024 * 1024;
    const EDGES: Step = Step::Extend(Check::Edges);
    const EVERY_BYTE: Step = Step::Extend(Check::EveryByte);

    /// A live file of HDFS that has grown from `from` to `to` since it was shipped `age` seconds ago.
    fn case(from: u64, to: u64, age: u64) -> (Seen, Archived, Policy) {
        let stamp = |len| Stamp { id: FileId(1), changed_ns: 0, len };
        let age = Duration::from_secs(age);
        let seen = Seen { stamp: stamp(to), shippable_len: to, writer: Writer::Present, phase: Phase::Live };
        (
            seen,
            Archived { len: from, source: Some(stamp(from)), since_written: age, since_proven: age },
            Policy::default(),
        )
    }

    #[track_caller]
    fn check(mut case: (Seen, Archived, Policy), change: impl FnOnce(&mut (Seen, Archived, Policy)), expected: Step) {
        change(&mut case);
        assert_eq!(plan(case.0, case.1, case.2), expected);
    }

    #[test]
    fn length_and_identity_choose_the_step() {
        check(case(9, 9, 5), |_| {}, Step::UpToDate);
        check(case(9, 10, 5), |_| {}, EDGES);
        check(case(9, 8, 5), |_| {}, Step::Shorter);
        check(case(9, 9, 5), |c| c.0.stamp.id = FileId(2), EVERY_BYTE);
        check(case(9, 10, 5), |c| c.1.source = None, EVERY_BYTE);
    }

    #[test]
    fn a_local_file_is_compared_in_full_as_often_as_is_cheap() {
        let local = |from, to, age| {
            let mut case = case(from, to, age);
            case.0.writer = Writer::Unknown;
            case
        };
        check(local(MIB, 2 * MIB, 0), |_| {}, EVERY_BYTE);
        check(local(101 * MIB, 102 * MIB, 399), |_| {}, EDGES);
        check(local(101 * MIB, 102 * MIB, 400), |_| {}, EVERY_BYTE);
        check(local(101 * MIB, 101 * MIB, 400), |_| {}, EVERY_BYTE);
        check(local(101 * MIB, 102 * MIB, 400), |c| c.2.haste = Haste::Drain, EDGES);
        check(local(101 * MIB, 101 * MIB, 5), |c| c.0.stamp.changed_ns = 1, EVERY_BYTE);
        check(local(101 * MIB, 102 * MIB, 5), |c| c.0.phase = Phase::Ended, EVERY_BYTE);
    }

    #[test]
    fn three_cases_go_slower() {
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
        check(slow(), |c| c.0.writer = Writer::Gone, EDGES);
        check(slow(), |c| c.2.haste = Haste::Urgent, EDGES);
    }
}
