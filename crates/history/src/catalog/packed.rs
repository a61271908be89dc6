//! The form in which the run summaries store a row of the list, and in which the list keeps it.
//!
//! A packed row takes a quarter of the memory of an [`ApplicationInfo`]. It names no cluster and no archive, so it
//! stays valid when either is moved. Its text was masked before it was packed.

use std::sync::Arc;

use archive::{Location, Storage};
use serde::{Deserialize, Serialize};

use super::application_info::{ApplicationInfo, Attempt};
use super::origin::Origin;
use super::versions::FORMAT;
use crate::log::Log;
use crate::model::AttemptSummary;
use crate::tez::Timeline;
use crate::yarn::YarnSummary;

/// The start of a packed row, which can be read without allocating.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Head<'a> {
    format: u32,
    pub id: &'a str,
    pub kind: &'a str,
    pub has_yarn: bool,
    pub has_acls: bool,
}

#[derive(Serialize, Deserialize)]
struct Body {
    attempts: Vec<PackedAttempt>,
    yarn: Option<Arc<YarnSummary>>,
    timeline: Option<Arc<Timeline>>,
    last_recorded_ms: i64,
}

#[derive(Serialize, Deserialize)]
struct PackedAttempt {
    summary: Arc<AttemptSummary>,
    log: Arc<Log>,
    /// The log's directory, unless that is the cluster's own folder.
    directory: Option<Location>,
}

impl<'a> Head<'a> {
    pub fn of(info: &'a ApplicationInfo) -> Self {
        Self {
            format: FORMAT,
            id: &info.id,
            kind: info.kind(),
            has_yarn: info.yarn.is_some(),
            has_acls: info.has_acls(),
        }
    }

    pub fn read(packed: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(packed).ok()
    }
}

impl ApplicationInfo {
    /// Encodes this row for the run summaries, which hand it back through [`Summaries`](crate::Summaries).
    pub fn pack(&self) -> Vec<u8> {
        encode(&(Head::of(self), self.body(self.last_recorded_ms)))
    }

    /// Identifies what this row was made from: the files of its event logs with their versions, YARN's report, and
    /// what Tez's files say. A summary of the application counts only while this stays the same.
    pub fn fingerprint(&self) -> u64 {
        // YARN's records share an object with those of other applications, so its time tells nothing after the end.
        let has_open_report = self.yarn.as_ref().is_some_and(|yarn| !yarn.has_ended());
        let last_recorded_ms = if has_open_report { self.last_recorded_ms } else { 0 };
        crc_fast::crc64_nvme(&encode(&(&self.id, self.body(last_recorded_ms))))
    }

    fn body(&self, last_recorded_ms: i64) -> Body {
        let pack = |attempt: &Attempt| PackedAttempt {
            summary: attempt.summary.clone(),
            log: attempt.log.clone(),
            directory: (attempt.origin != Origin::Archive).then(|| attempt.storage.location().clone()),
        };
        Body {
            attempts: self.attempts.iter().map(pack).collect(),
            yarn: self.yarn.clone(),
            timeline: self.timeline.clone(),
            last_recorded_ms,
        }
    }
}

/// Decodes a row of `cluster`. `storage` gives the storage of a directory, where `None` is the cluster's own folder.
///
/// Returns `None` for a row that is damaged or of another format.
pub(super) fn unpack(
    packed: &[u8],
    cluster: &str,
    mut storage: impl FnMut(Option<&Location>) -> Option<Arc<dyn Storage>>,
) -> Option<ApplicationInfo> {
    let (head, rest) = postcard::take_from_bytes::<Head>(packed).ok().filter(|(head, _)| head.format == FORMAT)?;
    let Body { attempts, yarn, timeline, last_recorded_ms } = postcard::from_bytes(rest).ok()?;
    let unpack_attempt = |PackedAttempt { summary, log, directory }| {
        // Anyone who may write the archive can write a row, and must not point a reader at that reader's own disk.
        let origin = match directory {
            None => Origin::Archive,
            Some(Location::S3 { .. }) => Origin::External,
            Some(_) => return None,
        };
        if leaves_directory(&log.name) || log.files.iter().any(|file| leaves_directory(&file.key)) {
            return None;
        }
        Some(Attempt { summary, storage: storage(directory.as_ref())?, log, origin })
    };
    let attempts = attempts.into_iter().map(unpack_attempt).collect::<Option<_>>()?;
    Some(ApplicationInfo {
        cluster: cluster.to_owned(),
        id: head.id.to_owned(),
        attempts,
        yarn,
        timeline,
        last_recorded_ms,
    })
}

fn leaves_directory(key: &str) -> bool {
    key.starts_with('/') || key.split('/').any(|part| part == "..")
}

/// Only a path that is not UTF-8 cannot be encoded. Its row is then empty, and is never taken for a summary.
pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(512)).unwrap_or_default()
}
