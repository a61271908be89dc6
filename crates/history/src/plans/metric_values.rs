//! The values of a plan's metrics, added up and worded as Spark does.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::model::MAX_SORTED;
use crate::units::number;
use crate::{Application, SqlExecution, Stage};

const SPREAD: &str = "(min, med, max (stageId: taskId))";

#[derive(Default)]
struct Values {
    /// Those of tasks, and the driver's.
    all: Vec<i64>,
    /// The other planned tasks of the stages that have reported it. Spark counts each as a zero.
    zeros: usize,
    /// The largest value, and its stage and task. `None` if it is the driver's.
    largest: Option<(i64, (i32, i32), u64)>,
}

/// `kinds` has each metric's type, by its id.
pub(super) fn of(
    application: &Application,
    execution: &SqlExecution,
    kinds: BTreeMap<u64, &str>,
) -> HashMap<u64, String> {
    let jobs = execution.jobs.iter().filter_map(|id| application.jobs.get(id));
    let ids: BTreeSet<i32> = jobs.flat_map(|job| job.stages.iter().copied()).collect();
    let attempts = |id| Some((application.attempts(id).next()?.planned_tasks(), application.attempts(id).next_back()?));
    let stages: Vec<(u32, &Stage)> = ids.into_iter().filter_map(attempts).collect();
    let most_tasks = stages.iter().map(|(_, stage)| stage.counts.started as usize).sum::<usize>().max(1);

    let (kinds, mut texts) = (Vec::from_iter(kinds), HashMap::new());
    for kinds in kinds.chunks((4 * MAX_SORTED / most_tasks).max(1)) {
        let mut found: HashMap<u64, Values> = kinds.iter().map(|(id, _)| (*id, Values::default())).collect();
        stages.iter().for_each(|(tasks, stage)| add_stage(&mut found, stage, *tasks as usize));
        for (id, value) in &execution.driver_updates {
            if let Some(values) = found.get_mut(id) {
                values.all.push(*value);
                values.largest.take_if(|(largest, ..)| value > largest);
            }
        }
        let text = |(id, kind): &(u64, &str)| {
            Some((*id, found.remove(id).filter(|values| !values.all.is_empty())?.text(kind)))
        };
        texts.extend(kinds.iter().filter_map(text));
    }
    texts
}

/// A task that has succeeded is not overwritten by another attempt of it.
fn add_stage(found: &mut HashMap<u64, Values>, stage: &Stage, tasks: usize) {
    let (mut starts, mut succeeded, mut places) = (HashMap::new(), HashSet::new(), HashMap::new());
    for updates in stage.sql_updates() {
        if updates.index as usize >= tasks || succeeded.contains(&updates.index) {
            continue;
        }
        let next = places.len();
        let place = *places.entry(updates.index).or_insert(next);
        for (id, value) in updates.values {
            let Some(values) = found.get_mut(&id) else { continue };
            let at = *starts.entry(id).or_insert(values.all.len()) + place;
            values.all.resize(values.all.len().max(at + 1), 0);
            values.all[at] = value;
            if values.largest.is_none_or(|(largest, ..)| value > largest) {
                values.largest = Some((value, stage.key(), updates.task));
            }
        }
        succeeded.extend(updates.has_succeeded.then_some(updates.index));
    }
    for (id, start) in starts {
        found.get_mut(&id).into_iter().for_each(|values| values.zeros += tasks - (values.all.len() - start));
    }
}

impl Values {
    /// A data source's own kinds need its classes. Those that come with Spark are sums.
    fn text(mut self, kind: &str) -> String {
        let sum = |values: &[i64]| values.iter().fold(0, |sum: i64, value| sum.wrapping_add(*value));
        let (word, least): (fn(i64) -> String, i64) = match kind {
            "average" => (tenths, 1),
            "size" => (size, 0),
            "timing" => (duration, 0),
            "nsTiming" => (|ns| duration(ns / 1_000_000), 0),
            _ => return number(sum(&self.all)),
        };
        self.all.retain(|value| *value >= least);
        self.all.sort_unstable();
        let zeros = if least == 0 { self.zeros } else { 0 };
        let (len, at) = (zeros + self.all.len(), |rank: usize| {
            rank.checked_sub(zeros).and_then(|at| self.all.get(at)).copied().unwrap_or(0)
        });
        if len <= 1 {
            return word(at(0));
        }
        let place = self
            .largest
            .map_or("driver".to_owned(), |(_, (stage, attempt), task)| format!("stage {stage}.{attempt}: task {task}"));
        let spread = format!("({}, {}, {} ({place}))", word(at(0)), word(at(len / 2)), word(at(len - 1)));
        if kind == "average" {
            format!("{SPREAD}:\n{spread}")
        } else {
            format!("total {SPREAD}\n{} {spread}", word(sum(&self.all)))
        }
    }
}

fn tenths(value: i64) -> String {
    if value % 10 == 0 { number(value / 10) } else { format!("{}.{}", number(value / 10), value % 10) }
}

fn size(bytes: i64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let power = (1..units.len()).rfind(|power| bytes >> (10 * power) >= 2).unwrap_or(0);
    format!("{} {}", rounded(bytes as f64 / (1_u64 << (10 * power)) as f64, 1), units[power])
}

/// Spark divides in single precision.
fn duration(ms: i64) -> String {
    let (unit_ms, decimals, unit) = match ms {
        ..1000 => return format!("{ms} ms"),
        1000..60_000 => (1000.0, 1, "s"),
        60_000..3_600_000 => (60_000.0, 1, "m"),
        _ => (3_600_000.0, 2, "h"),
    };
    format!("{} {unit}", rounded(f64::from(ms as f32 / unit_ms), decimals))
}

/// Java rounds a half up, and Rust to the even digit.
fn rounded(value: f64, decimals: u8) -> String {
    let scale = 10_f64.powi(decimals.into());
    format!("{:.*}", decimals.into(), (value * scale).round() / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_worded_as_by_spark() {
        assert_eq!([0, 2047, 2304, 3 << 30].map(size), ["0.0 B", "2047.0 B", "2.3 KiB", "3.0 GiB"]);
        assert_eq!([999, 1250, 1150, 90_000, 5_400_000].map(duration), ["999 ms", "1.3 s", "1.1 s", "1.5 m", "1.50 h"]);
        assert_eq!([10, 12_345].map(tenths), ["1", "1,234.5"]);
    }
}
