//! A fast parser for the start and end events of tasks, which are nearly all of a log's bytes.
//!
//! It expects the exact keys, order and spacing that Spark writes for a task that starts or succeeds, and that has
//! only Spark's own accumulators. At the first difference it returns `None`, and the line goes to the JSON parser.

use memchr::memchr2;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::accumulators::Accumulators;
use super::metrics::{ExecutorMetrics, GROUPS, MetricValues};
use super::scheduler::{Locality, TaskEnd, TaskInfo, TaskStart};
use super::task_end_reason::TaskEndReason;

/// A number with no more digits than this fits in an `i64`.
const MAX_DIGITS: usize = 18;

/// The part of a line that has not been parsed yet.
struct Cursor<'a>(&'a [u8]);

pub(super) fn task_start(line: &str) -> Option<Box<TaskStart>> {
    let mut cursor = Cursor(line.as_bytes());
    let (stage_id, stage_attempt) = cursor.after(r#"{"Event":"SparkListenerTaskStart""#)?.stage()?;
    let info = cursor.task_info()?;
    (cursor.0 == b"}").then(|| Box::new(TaskStart { stage_id, stage_attempt, info }))
}

pub(super) fn task_end(line: &str) -> Option<Box<TaskEnd>> {
    let mut cursor = Cursor(line.as_bytes());
    let (stage_id, stage_attempt) = cursor.after(r#"{"Event":"SparkListenerTaskEnd""#)?.stage()?;
    cursor.after(r#","Task Type":"#)?.string()?;
    let info = cursor.after(r#","Task End Reason":{"Reason":"Success"}"#)?.task_info()?;
    let executor_metrics = match cursor.after(r#","Task Executor Metrics":"#) {
        Some(cursor) => cursor.metrics()?,
        None => ExecutorMetrics::default(),
    };
    let metrics = Some(cursor.after(r#","Task Metrics":"#)?.metrics()?);
    (cursor.0 == b"}").then(|| {
        let reason = TaskEndReason::success();
        Box::new(TaskEnd { stage_id, stage_attempt, reason, info, executor_metrics, metrics })
    })
}

impl<'a> Cursor<'a> {
    fn stage(&mut self) -> Option<(i32, i32)> {
        let id = self.after(r#","Stage ID":"#)?.integer()?;
        let attempt = self.after(r#","Stage Attempt ID":"#)?.integer()?;
        Some((id, attempt))
    }

    fn task_info(&mut self) -> Option<TaskInfo> {
        let locality = |name| Locality::deserialize(StrDeserializer::<Error>::new(name)).ok();
        let utf8 = |bytes| str::from_utf8(bytes).ok();
        Some(TaskInfo {
            id: self.after(r#","Task Info":{"Task ID":"#)?.integer()?,
            index: self.after(r#","Index":"#)?.integer()?,
            attempt: self.after(r#","Attempt":"#)?.integer()?,
            partition: match self.after(r#","Partition ID":"#) {
                Some(cursor) => Some(cursor.integer()?),
                None => None,
            },
            launch_ms: self.after(r#","Launch Time":"#)?.integer()?,
            executor: utf8(self.after(r#","Executor ID":"#)?.string()?)?.to_owned(),
            host: utf8(self.after(r#","Host":"#)?.string()?)?.to_owned(),
            locality: locality(utf8(self.after(r#","Locality":"#)?.string()?)?)?,
            speculative: self.after(r#","Speculative":"#)?.boolean()?,
            getting_result_ms: self.after(r#","Getting Result Time":"#)?.integer()?,
            finish_ms: self.after(r#","Finish Time":"#)?.integer()?,
            failed: self.after(r#","Failed":"#)?.boolean()?,
            killed: self.after(r#","Killed":"#)?.boolean()?,
            accumulators: self.after(r#","Accumulables":["#)?.accumulators()?,
        })
    }

    /// Parses the list of accumulators, and the brace after it that closes the task's info.
    fn accumulators(&mut self) -> Option<Accumulators> {
        let mut kept = Accumulators::default();
        let mut separator = "";
        while self.after("]}").is_none() {
            let id = self.after(separator)?.after(r#"{"ID":"#)?.integer()?;
            self.after(r#","Name":"#)?.string()?;
            let update = self.after(r#","Update":"#)?.maybe_quoted_integer()?;
            self.after(r#","Value":"#)?.maybe_quoted_integer()?;
            self.after(r#","Internal":true,"Count Failed Values":true"#)?;
            if self.after(r#","Metadata":"sql""#).is_some() {
                kept.sql.push((id, update));
            }
            self.after("}")?;
            separator = ",";
        }
        Some(kept)
    }

    /// Parses an object of metrics, some of which may be nested in [`GROUPS`].
    fn metrics<const N: usize>(&mut self) -> Option<MetricValues<N>> {
        let names = MetricValues::<N>::logged_names();
        let mut values = MetricValues::default();
        // The index of the metric that follows the last one in Spark's usual order.
        let mut expected = 0;
        let mut depth = 1;
        self.after("{")?;
        loop {
            if names.get(expected).is_some_and(|name| self.skip_key(name)) {
                values.0[expected] = self.integer()?;
                expected += 1;
            } else {
                let key = self.string()?;
                self.after(":")?;
                let is_key = |name: &&str| name.as_bytes() == key;
                if GROUPS.iter().any(is_key) {
                    self.after("{")?;
                    depth += 1;
                    continue;
                } else if let Some(index) = names.iter().position(is_key) {
                    values.0[index] = self.integer()?;
                    expected = index + 1;
                } else if self.after("[]").is_none() {
                    // A key that howdah does not use may hold an empty list or a number.
                    self.integer::<i64>()?;
                }
            }
            while self.after("}").is_some() {
                depth -= 1;
                if depth == 0 {
                    return Some(values);
                }
            }
            self.after(",")?;
        }
    }

    /// Moves past `"name":` and returns true if that comes next. Otherwise it does not move.
    #[inline]
    fn skip_key(&mut self, name: &str) -> bool {
        let mut ahead = Cursor(self.0);
        let is_next = ahead.after("\"").and_then(|key| key.after(name)?.after("\":")).is_some();
        if is_next {
            self.0 = ahead.0;
        }
        is_next
    }

    fn boolean(&mut self) -> Option<bool> {
        if self.after("true").is_some() { Some(true) } else { self.after("false").map(|_| false) }
    }

    /// Parses a string, and gives up if it has an escape.
    #[inline]
    fn string(&mut self) -> Option<&'a [u8]> {
        let inside = self.after("\"")?.0;
        let (content, rest) = inside.split_at(memchr2(b'"', b'\\', inside)?);
        self.0 = rest;
        self.after("\"").map(|_| content)
    }

    #[inline]
    fn maybe_quoted_integer(&mut self) -> Option<i64> {
        let is_quoted = self.after("\"").is_some();
        let number = self.integer()?;
        (!is_quoted || self.after("\"").is_some()).then_some(number)
    }

    #[inline]
    fn integer<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let is_negative = self.after("-").is_some();
        let mut digits = 0;
        let mut magnitude = 0_i64;
        while let Some(digit @ b'0'..=b'9') = self.0.get(digits) {
            // Overflow is ruled out afterwards, by the number of digits.
            magnitude = magnitude.wrapping_mul(10).wrapping_add((digit - b'0').into());
            digits += 1;
        }
        self.0 = &self.0[digits..];
        if !(1..=MAX_DIGITS).contains(&digits) {
            return None;
        }
        T::try_from(if is_negative { -magnitude } else { magnitude }).ok()
    }

    /// Moves past `text` if that comes next. Otherwise it returns `None` and does not move.
    #[inline]
    fn after(&mut self, text: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(text.as_bytes())?;
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_str, json};

    use super::*;

    fn describe(info: &TaskInfo) -> String {
        format!("{} {:?}", json!(info), info.accumulators.sql)
    }

    proptest! {
            #[test]
            fn the_fast_path_finds_what_the_parser_finds_or_gives_up(
                rows in prop::collection::vec((any::<u32>(), r#"[a\]}é]{0,3}["\\]?"#, any::<i64>(), 0..20u32, any::<[bool; 3]>()), 0..3),
                ([a, b, c, d, e], signed, [is_new, flag]) in any::<([u16; 5], i32, [bool; 2])>(),
            ) {
                let written = rows.iter().map(|(id, name, update, cut, [is_quoted, is_internal, is_sql])| {
                    let update = update / 10_i64.saturating_pow(*cut);
    let name = json!(name);
    let update = if *is_quoted { json!(update.to_string()) } else { json!(update) };
                    let metadata = if *is_sql { r#","Metadata":"sql""# } else { "" };
                    format!(r#"{{"ID":{id},"Name":{name},"Update":{update},"Value":7,"Internal":{is_internal},"Count Failed Values":true{metadata}}}"#)
                });
                let new = |text: String| if is_new { text } else { String::new() };
                let info = [
                    format!(r#""Task Info":{{"Task ID":{a},"Index":{b},"Attempt":{c}"#) + &new(format!(r#","Partition ID":{signed}"#)),
                    format!(r#""Launch Time":{d},"Executor ID":"{e}","Host":"é","Locality":"NO_PREF","Speculative":{flag}"#),
                    format!(r#""Getting Result Time":{e},"Finish Time":{signed},"Failed":{is_new},"Killed":{}"#, !flag),
                    format!(r#""Accumulables":[{}]}}"#, written.collect::<Vec<_>>().join(",")),
                ].join(",");
                let start = format!(r#"{{"Event":"SparkListenerTaskStart","Stage ID":{signed},"Stage Attempt ID":{a},{info}}}"#);
                let end = [
                    format!(r#"{{"Event":"SparkListenerTaskEnd","Stage ID":{b},"Stage Attempt ID":{c},"Task Type":"T""#),
                    format!(r#""Task End Reason":{{"Reason":"Success"}},{info}"#)
                        + &new(format!(r#","Task Executor Metrics":{{"JVMHeapMemory":{signed},"MajorGCTime":{a}}}"#)),
                    format!(r#""Task Metrics":{{"Executor Run Time":{d},"New":3,"Input Metrics":{{"Bytes Read":{e}}},"Updated Blocks":[]}}}}"#),
                ].join(",");

                let is_plain = rows.iter().all(|(_, name, _, cut, flags)| flags[1] && *cut > 0 && !name.contains(['"', '\\']));
                let Some((fast_start, fast_end)) = task_start(&start).zip(task_end(&end)) else {
                    prop_assert!(!is_plain);
                    return Ok(());
                };
                let of_start = |start: &TaskStart| (start.stage_id, start.stage_attempt, describe(&start.info));
                let of_end = |end: &TaskEnd| (end.stage_id, end.stage_attempt, describe(&end.info), end.executor_metrics, end.metrics, end.reason.outcome().error().is_none());
                prop_assert_eq!(of_start(&fast_start), of_start(&from_str(&start)?));
                prop_assert_eq!(of_end(&fast_end), of_end(&from_str(&end)?));
                prop_assert!((0..end.len()).filter_map(|len| end.get(..len)).all(|cut| task_end(cut).is_none()));
            }
        }
}
