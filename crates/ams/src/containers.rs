//! The body of `POST /containermetrics`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use serde_json::value::RawValue;
use series::Container;

use crate::post::MAX_NAME_LEN;
use crate::{Failure, Rejection, Rejections, Rules};

const MAX_ENTRY_LEN: usize = 64 * 1024;
static CONTAINER_ID: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^container(?:_e[0-9]{1,19})?_([0-9]{1,19}_[0-9]{1,10})_[0-9]{1,10}_[0-9]{1,19}$").expect("it is valid")
});

/// The good reports, and the bad ones.
pub fn read_containers(body: &[u8], rules: &Rules, now_ms: i64) -> Result<(Vec<Container>, Rejections), Failure> {
    let (text, mut mended) = (String::from_utf8_lossy(body), String::new());
    let entries: Vec<&RawValue> = crate::parse_json(&text, &mut mended)?;
    let (mut reports, mut rejections) = (Vec::new(), Rejections::default());
    for (index, entry) in entries.iter().enumerate().filter(|_| rules.keeps_containers) {
        // Parsed, JSON takes many times the room of its text.
        let is_small = entry.get().len() <= MAX_ENTRY_LEN;
        let entry: Value = is_small.then(|| serde_json::from_str(entry.get()).ok()).flatten().unwrap_or_default();
        match if is_small { report(&entry, now_ms) } else { Err(format!("it is longer than {MAX_ENTRY_LEN} bytes")) } {
            Ok(report) => reports.push(report),
            Err(cause) => rejections.push(Rejection {
                index,
                name: entry["containerId"].as_str().map(Into::into),
                host: entry["hostName"].as_str().map(Into::into),
                cause,
            }),
        }
    }
    Ok((reports, rejections))
}

fn report(entry: &Value, received_ms: i64) -> Result<Container, String> {
    let id = entry["containerId"].as_str().unwrap_or_default();
    let parts = CONTAINER_ID.captures(id).ok_or("its containerId is not one of YARN's")?;
    let host = entry["hostName"].as_str();
    if host.is_some_and(|host| host.len() > MAX_NAME_LEN) {
        return Err(format!("its hostName is longer than {MAX_NAME_LEN} bytes"));
    }
    if let Some((field, _)) =
        Container::FIGURES.iter().find(|(field, _)| !entry[field].is_i64() && !entry[field].is_null())
    {
        return Err(format!("its {field} is not a whole number"));
    }
    Ok(Container {
        id: id.into(),
        application: format!("application_{}", &parts[1]).into(),
        host: host.map(Into::into),
        received_ms,
        figures: Container::FIGURES.map(|(field, _)| entry[field].as_i64()),
    })
}
