//! What `status` says about the agent itself: its process, its samples, its search for logs and its record of YARN.

use std::path::Path;

use super::report::Note;
use crate::error::Error;
use crate::state::{self, AgentState, RecorderState, SamplerState, StateFile};

/// Samples that have waited for a collector longer than this are a warning.
const MAX_SAMPLE_DELAY_S: i64 = 120;

pub fn check(data_dir: &Path, agent: Option<&AgentState>, now_ms: i64, notes: &mut Vec<Note>) -> Result<(), Error> {
    if let Some(agent) = agent {
        if !state::is_agent_running(data_dir) {
            notes.push(Note::critical("the agent is not running"));
        } else if agent.shipped_routes().next().is_none() {
            notes.push(Note::ok("waiting: this node has no logs to ship"));
        }
    }
    if let Some(sampler) = SamplerState::load(data_dir)? {
        check_samples(&sampler, now_ms, notes);
    }
    let Some(agent) = agent else { return Ok(()) };
    notes.extend(agent.problems.iter().map(|problem| Note::critical(problem.to_string())));
    if agent.yarn.is_some() {
        let failure = RecorderState::load(data_dir)?.and_then(|recorder| recorder.failure);
        notes.extend(failure.map(Note::critical));
    }
    Ok(())
}

fn check_samples(sampler: &SamplerState, now_ms: i64, notes: &mut Vec<Note>) {
    if !sampler.is_expected {
        return;
    }
    let delay_s = sampler.oldest_unsent_ms.map_or(0, |oldest_ms| (now_ms - oldest_ms) / 1000);
    if delay_s > MAX_SAMPLE_DELAY_S {
        notes.push(Note::warning(format!("host samples have reached no collector for {delay_s} s")));
    }
    notes.extend(sampler.recent_refusal(now_ms).map(Note::warning));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_that_somebody_expects_are_late_after_two_minutes() {
        for (is_expected, now_ms, warnings) in [(true, 120_999, 0), (true, 121_000, 1), (false, 121_000, 0)] {
            let sampler =
                SamplerState { collectors: Vec::new(), is_expected, oldest_unsent_ms: Some(0), refusal: None };
            let mut notes = Vec::new();
            check_samples(&sampler, now_ms, &mut notes);
            assert_eq!(notes.len(), warnings, "{is_expected} at {now_ms}");
        }
    }
}
