//! Reads the body of `POST /containermetrics`, in which a NodeManager reports the containers that have finished.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use serde_json::value::RawValue;
use series::Container;

use crate::failure::Failure;
use crate::json::parse_json;
use crate::limits::MAX_NAME_LEN;
use crate::rejection::{EntryError, Rejection, Rejections};
use crate::rules::Rules;

/// A longer entry is not parsed, because a JSON value takes many times the memory of its text.
const MAX_ENTRY_LEN: usize = 64 * 1024;
/// Captures the part that a container's id shares with its application's.
static CONTAINER_ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^container(?:_e[0-9]{1,19})?_([0-9]{1,19}_[0-9]{1,10})_[0-9]{1,10}_[0-9]{1,19}$").expect("it is valid")
});

/// Returns the containers that can be stored, and the entries that cannot.
pub fn read_containers(body: &[u8], rules: &Rules, now_ms: i64) -> Result<(Vec<Container>, Rejections), Failure> {
    let text = String::from_utf8_lossy(body);
    let mut repaired = String::new();
    let entries: Vec<&RawValue> = parse_json(&text, &mut repaired)?;
    let mut containers = Vec::new();
    let mut rejections = Rejections::default();
    if !rules.keeps_containers {
        return Ok((containers, rejections));
    }
    for (index, entry) in entries.iter().enumerate() {
        if entry.get().len() > MAX_ENTRY_LEN {
            rejections.push(Rejection { index, name: None, host: None, cause: EntryError::TooLong(MAX_ENTRY_LEN) });
            continue;
        }
        let entry: Value = serde_json::from_str(entry.get()).unwrap_or_default();
        match container(&entry, now_ms) {
            Ok(container) => containers.push(container),
            Err(cause) => rejections.push(Rejection {
                index,
                name: entry["containerId"].as_str().map(Into::into),
                host: entry["hostName"].as_str().map(Into::into),
                cause,
            }),
        }
    }
    Ok((containers, rejections))
}

fn container(entry: &Value, received_ms: i64) -> Result<Container, EntryError> {
    let id = entry["containerId"].as_str().unwrap_or_default();
    let parts = CONTAINER_ID.captures(id).ok_or(EntryError::BadContainerId)?;
    let host = entry["hostName"].as_str();
    if host.is_some_and(|host| host.len() > MAX_NAME_LEN) {
        return Err(EntryError::FieldTooLong("hostName"));
    }
    for (field, _) in Container::FIGURES {
        if !entry[field].is_i64() && !entry[field].is_null() {
            return Err(EntryError::NotWholeNumber(field));
        }
    }
    Ok(Container {
        id: id.into(),
        application: format!("application_{}", &parts[1]).into(),
        host: host.map(Into::into),
        received_ms,
        figures: Container::FIGURES.map(|(field, _)| entry[field].as_i64()),
    })
}
