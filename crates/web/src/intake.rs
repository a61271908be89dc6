//! What has come in since the start, what was wrong with it, and how the senders' clocks stand.

use std::collections::{BTreeMap, VecDeque};

use ams::{Failure, Post, Rejections};
use serde::{Deserialize, Serialize};
use series::Name;

const KEPT_PROBLEMS: usize = 20;
const MAX_CLOCKS: usize = 20_000;
/// Sinks hold points back for up to two minutes, so a clock shows in the freshest of several posts.
const CLOCK_WINDOW_MS: i64 = 300_000;

/// Counts since the server started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Intake {
    /// Points that were stored.
    pub accepted_points: usize,
    /// Points that an allow or deny list dropped.
    pub filtered_points: usize,
    /// Points that were too far ahead, too old, or of a name past the limit.
    pub refused_points: usize,
    /// Values that were null, empty, NaN or infinite.
    pub empty_values: usize,
    /// Entries that were skipped, or lost points.
    pub bad_entries: usize,
    /// Posts that got no 200.
    pub refused_requests: usize,
    /// The last few of those entries and posts, oldest first.
    pub problems: VecDeque<Problem>,
    /// By host.
    pub clocks: BTreeMap<Name, Clock>,
}

/// Something that was not stored.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Problem {
    /// When it came, in Unix milliseconds.
    pub time_ms: i64,
    /// What it was, and why.
    pub message: String,
}

/// A sender's clock against the collector's.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Clock {
    /// The time of its newest point, less the time when that came. Above zero it is ahead.
    pub skew_ms: i64,
    /// When that point came, in Unix milliseconds.
    pub seen_ms: i64,
}

impl Intake {
    /// Returns how many points are to be stored.
    pub(crate) fn count(&mut self, post: &Post, now_ms: i64) -> usize {
        let filtered_points = post.reports.filtered_points();
        self.filtered_points += filtered_points;
        self.refused_points += post.refused_points;
        self.empty_values += post.empty_values;
        self.reject(&post.rejections, now_ms);

        for (host, newest_ms) in &post.newest_ms {
            if self.clocks.len() >= MAX_CLOCKS && !self.clocks.contains_key(host) {
                self.clocks.clear();
            }
            let seen = Clock { skew_ms: newest_ms.saturating_sub(now_ms), seen_ms: now_ms };
            let clock = self.clocks.entry(host.clone()).or_insert(seen);
            if seen.skew_ms >= clock.skew_ms || now_ms - clock.seen_ms > CLOCK_WINDOW_MS {
                *clock = seen;
            }
        }
        post.reports.points().len() - filtered_points
    }

    pub(crate) fn reject(&mut self, rejections: &Rejections, now_ms: i64) {
        self.bad_entries += rejections.count;
        rejections.listed.iter().take(KEPT_PROBLEMS / 4).for_each(|rejection| self.note(rejection.to_string(), now_ms));
    }

    pub(crate) fn refuse_request(&mut self, failure: &Failure, now_ms: i64) {
        self.refused_requests += 1;
        self.note(format!("a post: {failure}"), now_ms);
    }

    fn note(&mut self, message: String, time_ms: i64) {
        self.problems.push_back(Problem { time_ms, message });
        if self.problems.len() > KEPT_PROBLEMS {
            self.problems.pop_front();
        }
    }
}
