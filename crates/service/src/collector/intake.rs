//! Counts what a collector receives, remembers the last problems, and estimates the skew of each sender's clock.

use std::fmt::Display;

use ams::{Post, Rejections};
use control::{ClockSkew, Intake, Problem};
use series::Name;
use store::Written;

const KEPT_PROBLEMS: usize = 20;
/// One bad post may fill only a part of the list of problems.
const PROBLEMS_PER_POST: usize = KEPT_PROBLEMS / 4;
/// Senders choose their host names, so the table of clocks starts afresh when it reaches this size.
const MAX_CLOCKS: usize = 20_000;
/// Sinks hold points back for up to two minutes, which makes their clocks look slow. So the largest skew within this
/// window is taken as the true one.
const SKEW_WINDOW_MS: i64 = 300_000;

#[derive(Default)]
pub(super) struct IntakeCounter(Intake);

impl IntakeCounter {
    pub fn intake(&self) -> &Intake {
        &self.0
    }

    /// Counts all of a post but its good points, and returns their number. They count once they are stored.
    pub fn count_post(&mut self, post: &Post, now_ms: i64) -> usize {
        let filtered_points = post.reports.filtered_points();
        self.0.filtered_points += filtered_points;
        self.0.refused_points += post.refused_points;
        self.0.empty_values += post.empty_values;
        self.count_rejections(&post.rejections, now_ms);
        for (host, newest_ms) in &post.newest_ms {
            self.observe_clock(host, *newest_ms, now_ms);
        }
        post.reports.points().len() - filtered_points
    }

    pub fn count_stored(&mut self, points: usize) {
        self.0.accepted_points += points;
    }

    pub fn count_samples(&mut self, written: &Written, now_ms: i64) {
        self.0.accepted_points += written.samples;
        self.0.refused_points += written.refused;
        if let Some(cause) = &written.refusal {
            // A flood is refused many times a second, and must not push all other problems off the list.
            let message = format!("remote write: {cause}");
            self.0.problems.retain(|problem| problem.message != message);
            self.add_problem(message, now_ms);
        }
    }

    pub fn count_rejections(&mut self, rejections: &Rejections, now_ms: i64) {
        self.0.bad_entries += rejections.count;
        for rejection in rejections.listed.iter().take(PROBLEMS_PER_POST) {
            self.add_problem(rejection.to_string(), now_ms);
        }
    }

    pub fn count_refused_post(&mut self, cause: &dyn Display, now_ms: i64) {
        self.0.refused_requests += 1;
        self.add_problem(format!("a post: {cause}"), now_ms);
    }

    fn observe_clock(&mut self, host: &Name, newest_ms: i64, now_ms: i64) {
        let clocks = &mut self.0.clocks;
        if clocks.len() >= MAX_CLOCKS && !clocks.contains_key(host) {
            clocks.clear();
        }
        let observed = ClockSkew { skew_ms: newest_ms.saturating_sub(now_ms), seen_ms: now_ms };
        let kept = clocks.entry(host.clone()).or_insert(observed);
        if observed.skew_ms >= kept.skew_ms || now_ms - kept.seen_ms > SKEW_WINDOW_MS {
            *kept = observed;
        }
    }

    fn add_problem(&mut self, message: String, time_ms: i64) {
        self.0.problems.push_back(Problem { time_ms, message });
        if self.0.problems.len() > KEPT_PROBLEMS {
            self.0.problems.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delayed_post_changes_the_skew_only_after_the_window() {
        let mut counter = IntakeCounter::default();
        let host = Name::from("node1");
        for (now_ms, delay_ms, expected_skew_ms) in
            [(0, 1000, -1000), (60_000, 90_000, -1000), (120_000, 500, -500), (420_001, 90_000, -90_000)]
        {
            counter.observe_clock(&host, now_ms - delay_ms, now_ms);
            assert_eq!(counter.intake().clocks[&host].skew_ms, expected_skew_ms, "at {now_ms}");
        }
    }

    #[test]
    fn only_the_latest_problems_are_kept() {
        let mut counter = IntakeCounter::default();
        (0..25).for_each(|number| counter.count_refused_post(&number, number));
        let Intake { refused_requests, problems, .. } = counter.intake();
        assert_eq!((*refused_requests, problems.len(), &*problems[0].message), (25, KEPT_PROBLEMS, "a post: 5"));
    }
}
