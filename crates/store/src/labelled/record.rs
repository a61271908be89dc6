//! Turns a request of remote write into a record of the WAL, and into a block of samples for the head.
//!
//! The WAL takes the request as it came, which costs no encoding and is compressed already. Only a request that is
//! partly refused is written anew, so that a replay stores exactly what was accepted.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use chrono::DateTime;
use parking_lot::RwLockReadGuard;
use samples::Sample;
use samples::remote_write::{Entry, InvalidRequest, Message, WriteRequest, Writer, parse_labels};
use serde::{Deserialize, Serialize};

use super::active::{ActiveSeries, Epoch};

/// No request that was accepted unpacks to more.
const MAX_REPLAYED_LEN: usize = 1 << 30;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SamplesRecord {
    request: WriteRequest,
    /// A record that is read from the WAL lacks this.
    #[serde(skip)]
    block: Option<Arc<Block>>,
}

/// The samples of one request.
pub(crate) struct Block {
    /// The series of each sample, as an id of `active`.
    pub(super) ids: Box<[u32]>,
    pub(super) samples: Box<[Sample]>,
    pub(super) time_ms: Range<i64>,
    pub(super) active: Arc<ActiveSeries>,
    _epoch: Arc<Epoch>,
}

/// What a request may bring.
pub(crate) struct Admission {
    pub max_len: usize,
    pub time_ms: Range<i64>,
    /// The limit on the memory of all active series.
    pub max_active_bytes: usize,
}

/// What has become of the samples of one request.
#[derive(Debug, Default)]
pub struct Written {
    pub samples: usize,
    pub refused: usize,
    /// Why the first of them was refused.
    pub refusal: Option<Arc<str>>,
}

impl SamplesRecord {
    /// Looks the series of `request` up, and adds the new ones. Returns no record if no sample is accepted.
    pub fn admit(
        mut request: WriteRequest,
        active: &Arc<ActiveSeries>,
        admission: &Admission,
    ) -> Result<(Option<Self>, Written), InvalidRequest> {
        let message = Message::unpack(&request, admission.max_len)?;
        let mut written = Written::default();
        let (mut ids, mut samples, mut is_admitted) = (Vec::new(), Vec::new(), Vec::new());
        let mut index = active.read();
        let epoch = index.epoch();
        message.for_each(|entry| {
            let series = match entry {
                Entry::Series(series) => series,
                Entry::Metadata(metric, metadata) => return active.describe(&metric, &metadata),
            };
            written.refuse(series.histograms, || "howdah does not store native histograms".into());
            let hash = active.hash(series.labels);
            let add = || {
                let labels = parse_labels(series.labels).map_err(|cause| cause.to_string())?;
                series.metadata.iter().for_each(|metadata| active.describe(&labels.metric, metadata));
                active.add(hash, &labels, admission.max_active_bytes)
            };
            let id = index.id_of(&hash).map_or_else(|| RwLockReadGuard::unlocked(&mut index, add), Ok);
            is_admitted.push(id.is_ok());
            match id {
                Err(cause) => written.refuse(series.samples.len(), || cause),
                Ok(id) => series.samples.iter().for_each(|sample| {
                    if admission.time_ms.contains(&sample.time_ms) {
                        ids.push(id);
                        samples.push(*sample);
                    } else {
                        written.refuse(1, || describe_bad_time(sample.time_ms, &admission.time_ms));
                    }
                }),
            }
        })?;
        drop(index);

        written.samples = samples.len();
        let times_ms = samples.iter().map(|sample| sample.time_ms);
        let Some((first_ms, last_ms)) = times_ms.clone().min().zip(times_ms.max()) else { return Ok((None, written)) };
        if written.refused > 0 {
            request = accepted_part(&message, is_admitted, &admission.time_ms)?;
        }
        let time_ms = first_ms..last_ms + 1;
        let block = Block { ids: ids.into(), samples: samples.into(), time_ms, active: active.clone(), _epoch: epoch };
        Ok((Some(Self { request, block: Some(block.into()) }), written))
    }

    /// The record's samples. One that is read from the WAL gets its ids from `active`, and has none if it is damaged.
    pub fn block(&self, active: impl FnOnce() -> Arc<ActiveSeries>) -> Option<Arc<Block>> {
        self.block.clone().or_else(|| {
            let admission = Admission { max_len: MAX_REPLAYED_LEN, time_ms: 0..i64::MAX, max_active_bytes: usize::MAX };
            Self::admit(self.request.clone(), &active(), &admission).ok()?.0?.block
        })
    }

    pub fn newest_ms(&self) -> Option<i64> {
        self.block(Arc::default).map(|block| block.time_ms.end - 1)
    }
}

impl PartialEq for SamplesRecord {
    fn eq(&self, other: &Self) -> bool {
        self.request == other.request
    }
}

impl fmt::Debug for SamplesRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.request.fmt(f)
    }
}

impl Written {
    #[inline]
    fn refuse(&mut self, count: usize, cause: impl FnOnce() -> Arc<str>) {
        if count > 0 {
            self.refused += count;
            self.refusal.get_or_insert_with(cause);
        }
    }
}

/// `is_admitted` has an entry for each series of `message`.
fn accepted_part(
    message: &Message,
    is_admitted: Vec<bool>,
    time_ms: &Range<i64>,
) -> Result<WriteRequest, InvalidRequest> {
    let mut is_admitted = is_admitted.into_iter();
    let mut writer = Writer::default();
    message.for_each(|entry| {
        if let Entry::Series(series) = entry
            && is_admitted.next() == Some(true)
        {
            writer.push_raw(
                series.labels,
                series.samples.iter().copied().filter(|sample| time_ms.contains(&sample.time_ms)),
            );
        }
    })?;
    Ok(writer.finish())
}

fn describe_bad_time(time_ms: i64, accepted_ms: &Range<i64>) -> Arc<str> {
    let time = DateTime::from_timestamp_millis(time_ms).map_or_else(|| time_ms.to_string(), |time| time.to_string());
    let cause = if time_ms < accepted_ms.start {
        "is past the retention of samples"
    } else {
        "is too far in the future; check the sender's clock"
    };
    format!("a sample of {time} {cause}").into()
}
