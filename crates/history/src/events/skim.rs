//! A short cut through a task's accumulators, which are most of a log's bytes.
//!
//! It knows only Spark's own accumulators, as Spark writes them. A line with anything else goes to the JSON parser whole.

use std::sync::LazyLock;

use memchr::memchr2;
use memchr::memmem::Finder;

use super::TaskEnd;

/// Its quotes would be escaped inside a string, and a task's own list is the first in its line.
const LIST_START: &str = r#""Accumulables":["#;
static FINDER: LazyLock<Finder> = LazyLock::new(|| Finder::new(LIST_START));

/// `scratch` is for the line without its list.
pub(super) fn task_end(line: &str, scratch: &mut String) -> Option<Box<TaskEnd>> {
    let (head, list) = line.split_at(FINDER.find(line.as_bytes())? + LIST_START.len());
    let (mut rest, mut sql) = (list.as_bytes(), Vec::new());
    loop {
        rest = accumulator(rest, &mut sql)?;
        let Some(next) = rest.strip_prefix(b",") else { break };
        rest = next;
    }
    scratch.clear();
    scratch.extend([head, Some(&list[list.len() - rest.len()..]).filter(|tail| tail.starts_with(']'))?]);
    let mut end: Box<TaskEnd> = serde_json::from_str(scratch).ok()?;
    end.info.accumulators.sql = sql;
    Some(end)
}

/// Returns what follows it.
fn accumulator<'a>(text: &'a [u8], sql: &mut Vec<(u64, i64)>) -> Option<&'a [u8]> {
    let (id, rest) = number(text.strip_prefix(br#"{"ID":"#)?)?;
    let name = rest.strip_prefix(br#","Name":""#)?;
    let (update, rest) = number(name[memchr2(b'"', b'\\', name)?..].strip_prefix(br#"","Update":"#)?)?;
    let (_, rest) = number(rest.strip_prefix(br#","Value":"#)?)?;
    let rest = rest.strip_prefix(br#","Internal":true,"Count Failed Values":true"#)?;
    let Some(rest) = rest.strip_prefix(br#","Metadata":"sql"}"#) else { return rest.strip_prefix(b"}") };
    sql.push((id.try_into().ok()?, update));
    Some(rest)
}

/// A whole number, in quotes or not, and what follows it.
fn number(text: &[u8]) -> Option<(i64, &[u8])> {
    let quoted = text.strip_prefix(b"\"");
    let signed = quoted.unwrap_or(text);
    let digits = signed.strip_prefix(b"-").unwrap_or(signed);
    // With no more digits than this it cannot overflow.
    let (len, size) = digits
        .iter()
        .take(18)
        .take_while(|byte| byte.is_ascii_digit())
        .fold((0, 0), |(len, size), digit| (len + 1, size * 10 + i64::from(digit - b'0')));
    let rest = if quoted.is_some() { digits[len..].strip_prefix(b"\"")? } else { &digits[len..] };
    (len > 0).then_some((if digits.len() < signed.len() { -size } else { size }, rest))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const INFO: &str = r#""Task ID":1,"Index":0,"Attempt":0,"Launch Time":5,"Executor ID":"1","Host":"h","Locality":"ANY",
        "Speculative":false,"Getting Result Time":0,"Finish Time":9,"Failed":false"#;

    proptest! {
        #[test]
        fn the_short_cut_finds_what_the_parser_finds(
            rows in prop::collection::vec((any::<u32>(), r#"[a\]}é]{0,3}["\\]?"#, any::<i64>(), 0..20u32, any::<[bool; 3]>()), 1..3),
        ) {
            let written = rows.iter().map(|(id, name, update, cut, [is_quoted, is_internal, is_sql])| {
                let update = update / 10_i64.saturating_pow(*cut);
                let (name, update) = (json!(name), if *is_quoted { json!(update.to_string()) } else { json!(update) });
                let metadata = if *is_sql { r#","Metadata":"sql""# } else { "" };
                format!(r#"{{"ID":{id},"Name":{name},"Update":{update},"Value":7,"Internal":{is_internal},"Count Failed Values":true{metadata}}}"#)
            });
            let (list, reason) = (written.collect::<Vec<_>>().join(","), json!({ "Reason": LIST_START }));
            let line = format!(r#"{{"Stage ID":0,"Stage Attempt ID":0,"Task End Reason":{reason},"Task Info":{{{INFO},{LIST_START}{list}]}}}}"#);
            let (skimmed, parsed) = (task_end(&line, &mut String::new()), serde_json::from_str::<TaskEnd>(&line)?.info);
            let is_plain = rows.iter().all(|(_, name, _, cut, flags)| flags[1] && *cut > 0 && !name.contains(['"', '\\']));
            prop_assert!(skimmed.is_some() || !is_plain);
            if let Some(TaskEnd { info, .. }) = skimmed.as_deref() {
                prop_assert_eq!((&info.accumulators.sql, 0), (&parsed.accumulators.sql, parsed.accumulators.own.len()));
            }
        }
    }
}
