//! Counts of tasks, which jobs, stages and executors all keep.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::events::TaskOutcome;
use crate::secrets::Redacted;

/// Higher indices are capped, so that a damaged log cannot make a [`TaskIndexSet`] take more than 8 MiB.
const MAX_TASK_INDEX: u32 = 1 << 26;

/// How many attempts of tasks are in each state. No count falls below zero, even if Spark has dropped events.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TaskCounts {
    pub started: u32,
    pub active: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub killed: u32,
    /// How many were killed for each reason.
    pub(crate) kill_reasons: BTreeMap<Redacted, u32>,
}

/// A set of the indices of a stage's tasks, with one bit for each. It counts a task once, however many of its attempts
/// succeed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TaskIndexSet(Vec<u64>);

impl TaskCounts {
    pub(super) fn count_start(&mut self) {
        self.started += 1;
        self.active += 1;
    }

    pub(super) fn undo_start(&mut self) {
        self.started = self.started.saturating_sub(1);
        self.active = self.active.saturating_sub(1);
    }

    pub(super) fn count_end(&mut self, outcome: &TaskOutcome) {
        // A resubmitted task stopped being active at its first end.
        if *outcome != TaskOutcome::Resubmitted {
            self.active = self.active.saturating_sub(1);
        }
        match outcome {
            TaskOutcome::Succeeded => self.succeeded += 1,
            TaskOutcome::Failed(_) | TaskOutcome::ExecutorLost(_) | TaskOutcome::Resubmitted => self.failed += 1,
            TaskOutcome::Killed(reason) => {
                self.killed += 1;
                *self.kill_reasons.entry(reason.clone()).or_default() += 1;
            }
        }
    }
}

impl TaskIndexSet {
    pub fn insert(&mut self, index: u32) {
        let word = (index.min(MAX_TASK_INDEX) / u64::BITS) as usize;
        if self.0.len() <= word {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (index % u64::BITS);
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }
}
