//! A short cut through the events of tasks, which are nearly all of a log's bytes.
//!
//! It knows only a task that starts or succeeds, with Spark's own accumulators, as Spark writes it.
//! A line with anything else goes to the JSON parser.

use memchr::memchr2;
use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::scheduling::Reason;
use super::{Accumulators, Locality, TaskEnd, TaskInfo, TaskStart};
use crate::figures::{GROUPS, Numbers, Peaks};

/// What is left of a line.
struct Rest<'a>(&'a [u8]);

pub(super) fn task_start(line: &str) -> Option<Box<TaskStart>> {
    let mut rest = Rest(line.as_bytes());
    let (stage, attempt) = rest.after(r#"{"Event":"SparkListenerTaskStart""#)?.stage()?;
    let info = rest.task_info()?;
    (rest.0 == b"}").then(|| Box::new(TaskStart { stage, attempt, info }))
}

pub(super) fn task_end(line: &str) -> Option<Box<TaskEnd>> {
    let mut rest = Rest(line.as_bytes());
    let (stage, attempt) = rest.after(r#"{"Event":"SparkListenerTaskEnd""#)?.stage()?;
    rest.after(r#","Task Type":"#)?.text()?;
    let info = rest.after(r#","Task End Reason":{"Reason":"Success"}"#)?.task_info()?;
    let peaks = rest.after(r#","Task Executor Metrics":"#).map_or(Some(Peaks::default()), Rest::numbers)?;
    let figures = Some(rest.after(r#","Task Metrics":"#)?.numbers()?);
    (rest.0 == b"}").then(|| Box::new(TaskEnd { stage, attempt, reason: Reason::success(), info, peaks, figures }))
}

impl<'a> Rest<'a> {
    fn stage(&mut self) -> Option<(i32, i32)> {
        Some((self.after(r#","Stage ID":"#)?.integer()?, self.after(r#","Stage Attempt ID":"#)?.integer()?))
    }

    fn task_info(&mut self) -> Option<TaskInfo> {
        let locality = |name| Locality::deserialize(StrDeserializer::<Error>::new(name)).ok();
        let string = |bytes| str::from_utf8(bytes).ok();
        Some(TaskInfo {
            id: self.after(r#","Task Info":{"Task ID":"#)?.integer()?,
            index: self.after(r#","Index":"#)?.integer()?,
            attempt: self.after(r#","Attempt":"#)?.integer()?,
            partition: self.after(r#","Partition ID":"#).map_or(Some(None), |rest| rest.integer().map(Some))?,
            launch_ms: self.after(r#","Launch Time":"#)?.integer()?,
            executor: string(self.after(r#","Executor ID":"#)?.text()?)?.to_owned(),
            host: string(self.after(r#","Host":"#)?.text()?)?.to_owned(),
            locality: locality(string(self.after(r#","Locality":"#)?.text()?)?)?,
            speculative: self.after(r#","Speculative":"#)?.flag()?,
            fetch_ms: self.after(r#","Getting Result Time":"#)?.integer()?,
            finish_ms: self.after(r#","Finish Time":"#)?.integer()?,
            failed: self.after(r#","Failed":"#)?.flag()?,
            killed: self.after(r#","Killed":"#)?.flag()?,
            accumulators: self.after(r#","Accumulables":["#)?.accumulators()?,
        })
    }

    /// Up to the end of the task's own object.
    fn accumulators(&mut self) -> Option<Accumulators> {
        let (mut kept, mut comma) = (Accumulators::default(), "");
        while self.after("]}").is_none() {
            let id = self.after(std::mem::replace(&mut comma, ","))?.after(r#"{"ID":"#)?.integer()?;
            self.after(r#","Name":"#)?.text()?;
            let update = self.after(r#","Update":"#)?.maybe_quoted_integer()?;
            self.after(r#","Value":"#)?.maybe_quoted_integer()?;
            let is_sql =
                self.after(r#","Internal":true,"Count Failed Values":true"#)?.after(r#","Metadata":"sql""#).is_some();
            kept.sql.extend(is_sql.then_some((id, update)));
            self.after("}")?;
        }
        Some(kept)
    }

    /// An object of numbers and groups of them.
    fn numbers<const N: usize>(&mut self) -> Option<Numbers<N>> {
        let (names, mut found, mut next, mut depth) = (Numbers::<N>::logged_names(), Numbers::default(), 0, 1);
        self.after("{")?;
        loop {
            let mut ahead = Rest(self.0);
            if names
                .get(next)
                .is_some_and(|name| ahead.after("\"").and_then(|key| key.after(name)?.after("\":")).is_some())
            {
                (found.0[next], next, self.0) = (ahead.integer()?, next + 1, ahead.0);
            } else {
                let key = self.text()?;
                let (value, is_key) = (self.after(":")?, |name: &&str| name.as_bytes() == key);
                if GROUPS.iter().any(is_key) {
                    value.after("{")?;
                    depth += 1;
                    continue;
                } else if let Some(index) = names.iter().position(is_key) {
                    (found.0[index], next) = (value.integer()?, index + 1);
                } else if value.after("[]").is_none() {
                    value.integer::<i64>()?;
                }
            }
            while self.after("}").is_some() {
                depth -= 1;
                if depth == 0 {
                    return Some(found);
                }
            }
            self.after(",")?;
        }
    }

    fn flag(&mut self) -> Option<bool> {
        if self.after("true").is_some() { Some(true) } else { self.after("false").map(|_| false) }
    }

    /// A string with no escape.
    #[inline]
    fn text(&mut self) -> Option<&'a [u8]> {
        let rest = self.after("\"")?.0;
        let text;
        (text, self.0) = rest.split_at(memchr2(b'"', b'\\', rest)?);
        self.after("\"").map(|_| text)
    }

    #[inline]
    fn maybe_quoted_integer(&mut self) -> Option<i64> {
        let (is_quoted, number) = (self.after("\"").is_some(), self.integer()?);
        (!is_quoted || self.after("\"").is_some()).then_some(number)
    }

    #[inline]
    fn integer<T: TryFrom<i64>>(&mut self) -> Option<T> {
        let (is_negative, mut len, mut size) = (self.after("-").is_some(), 0, 0_i64);
        while let Some(digit @ b'0'..=b'9') = self.0.get(len) {
            (len, size) = (len + 1, size.wrapping_mul(10).wrapping_add((digit - b'0').into()));
        }
        self.0 = &self.0[len..];
        // With no more digits than this it has not wrapped.
        (1..=18).contains(&len).then(|| if is_negative { -size } else { size })?.try_into().ok()
    }

    /// Moves past `text`, if that comes next.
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

    fn facts(info: &TaskInfo) -> String {
        format!("{} {:?}", json!(info), info.accumulators.sql)
    }

    proptest! {
        #[test]
        fn the_short_cut_finds_what_the_parser_finds_or_gives_up(
            rows in prop::collection::vec((any::<u32>(), r#"[a\]}é]{0,3}["\\]?"#, any::<i64>(), 0..20u32, any::<[bool; 3]>()), 0..3),
            ([a, b, c, d, e], signed, [is_new, flag]) in any::<([u16; 5], i32, [bool; 2])>(),
        ) {
            let written = rows.iter().map(|(id, name, update, cut, [is_quoted, is_internal, is_sql])| {
                let update = update / 10_i64.saturating_pow(*cut);
                let (name, update) = (json!(name), if *is_quoted { json!(update.to_string()) } else { json!(update) });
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
            let Some((skimmed_start, skimmed_end)) = task_start(&start).zip(task_end(&end)) else {
                prop_assert!(!is_plain);
                return Ok(());
            };
            let of_start = |start: &TaskStart| (start.stage, start.attempt, facts(&start.info));
            let of_end = |end: &TaskEnd| (end.stage, end.attempt, facts(&end.info), end.peaks, end.figures, end.reason.ending().error().is_none());
            prop_assert_eq!(of_start(&skimmed_start), of_start(&from_str(&start)?));
            prop_assert_eq!(of_end(&skimmed_end), of_end(&from_str(&end)?));
            prop_assert!((0..end.len()).filter_map(|len| end.get(..len)).all(|cut| task_end(cut).is_none()));
        }
    }
}
