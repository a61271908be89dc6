//! Keeps the labelled samples that are in the WAL and in no Parquet file yet.
//!
//! An insert only appends the request's block. The samples are brought into the order of their series when they are read.

use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use samples::{LabelledSeries, Labels, Sample, merge_repeats};
use series::Name;

use super::active::ActiveSeries;
use super::filter::SampleFilter;
use super::record::{Block, SamplesRecord};
use crate::engine::files::KeyFilter;
use crate::engine::flush::BatchBuilder;
use crate::error::Error;

/// Roughly the bytes of memory that a block takes without its samples.
const BLOCK_SIZE: usize = 160;
/// The same for a series that a query has copied.
const COPIED_SERIES_SIZE: usize = 80;

/// A clone shares the blocks, so a query can read them without holding up the writes.
#[derive(Clone, Default)]
pub(crate) struct SamplesHead {
    /// They all have their ids from the same active series.
    blocks: Vec<Arc<Block>>,
    size: usize,
}

/// Samples in the order of their series' ids.
struct ById {
    /// Where the samples of each id end.
    ends: Vec<u32>,
    samples: Vec<Sample>,
}

impl SamplesHead {
    pub fn insert(&mut self, record: &SamplesRecord) {
        // A head that is replayed from the WAL gets active series of its own.
        if let Some(block) = record.block(|| self.active().cloned().unwrap_or_default()) {
            self.size += BLOCK_SIZE + size_of_val(&*block.ids) + size_of_val(&*block.samples);
            self.blocks.push(block);
        }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The times of all its samples, if it has any.
    pub fn time_ms(&self) -> Option<Range<i64>> {
        self.blocks.iter().map(|block| block.time_ms.clone()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
    }

    /// Returns the part of this head that may have samples in `time_ms`.
    pub fn during(&self, time_ms: &Range<i64>) -> Self {
        let overlaps = |block: &&Arc<Block>| block.time_ms.start < time_ms.end && time_ms.start < block.time_ms.end;
        Self { blocks: self.blocks.iter().filter(overlaps).cloned().collect(), size: 0 }
    }

    pub fn persist(&self, batch: &mut BatchBuilder) -> Result<(), Error> {
        let Some(active) = self.active() else { return Ok(()) };
        let id_count = active.read().id_count;
        let by_id = ById::gather(&self.blocks, id_count, |id, _| Some(id));
        let mut samples = Vec::new();
        let mut last_metric = Name::default();
        batch.add_series::<Sample>(|writer| {
            // The lock is taken for one metric at a time, so that new series need not wait for the whole flush.
            while let Some((metric, series)) = next_metric(active, &last_metric) {
                for (labels, id) in &series {
                    by_id.of(*id).clone_into(&mut samples);
                    merge_repeats(&mut samples);
                    writer.push(&[&metric, labels], &samples)?;
                }
                last_metric = metric;
            }
            Ok(())
        })
    }

    /// Copies the series that `filter` wants, in key order. Their memory is taken off `bytes_left`.
    pub fn select(&self, filter: &SampleFilter, bytes_left: &mut usize) -> Option<Vec<LabelledSeries>> {
        let Some(active) = self.active() else { return Some(Vec::new()) };
        let index = active.read();
        let mut wanted = Vec::new();
        // For each id, one more than its place in `wanted`.
        let mut places = vec![0_u32; index.id_count as usize];
        for (metric, series) in index.metrics.iter().filter(|(metric, _)| filter.selector.matches_metric(metric)) {
            for (json, id) in series.iter().filter(|(json, _)| filter.matches_last(json)) {
                *bytes_left = bytes_left.checked_sub(COPIED_SERIES_SIZE)?;
                wanted.push(Labels { metric: metric.clone(), json: json.clone() });
                places[*id as usize] = wanted.len() as u32;
            }
        }
        drop(index);
        if wanted.is_empty() {
            return Some(Vec::new());
        }
        let place_of = |id: u32, sample: &Sample| {
            places[id as usize].checked_sub(1).filter(|_| filter.time_ms.contains(&sample.time_ms))
        };
        let ends = ById::count(&self.blocks, wanted.len() as u32, place_of);
        *bytes_left = bytes_left.checked_sub(ends.iter().sum::<u32>() as usize * size_of::<Sample>())?;
        let by_place = ById::fill(&self.blocks, ends, place_of);
        let series =
            (0..).zip(wanted).map(|(place, labels)| LabelledSeries { labels, samples: by_place.of(place).to_vec() });
        Some(series.filter(|series| !series.samples.is_empty()).collect())
    }

    fn active(&self) -> Option<&Arc<ActiveSeries>> {
        self.blocks.first().map(|block| &block.active)
    }
}

/// The first metric after `last`, with the labels and the id of each of its series.
fn next_metric(active: &ActiveSeries, last: &str) -> Option<(Name, Vec<(Name, u32)>)> {
    let index = active.read();
    let (metric, series) = index.metrics.range::<str, _>((Excluded(last), Unbounded)).next()?;
    Some((metric.clone(), series.iter().map(|(labels, id)| (labels.clone(), *id)).collect()))
}

impl ById {
    /// A counting sort of the samples to which `key_of` gives a key below `key_count`.
    fn gather(blocks: &[Arc<Block>], key_count: u32, key_of: impl Fn(u32, &Sample) -> Option<u32> + Copy) -> Self {
        Self::fill(blocks, Self::count(blocks, key_count, key_of), key_of)
    }

    fn count(blocks: &[Arc<Block>], key_count: u32, key_of: impl Fn(u32, &Sample) -> Option<u32>) -> Vec<u32> {
        let mut counts = vec![0; key_count as usize];
        keyed(blocks, key_of).for_each(|(key, _)| counts[key] += 1);
        counts
    }

    fn fill(blocks: &[Arc<Block>], mut counts: Vec<u32>, key_of: impl Fn(u32, &Sample) -> Option<u32>) -> Self {
        // Each count becomes the start of its key's samples, and moves on to their end as they are filled in.
        let total = counts.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        let mut samples = vec![Sample::default(); total as usize];
        keyed(blocks, key_of).for_each(|(key, sample)| {
            samples[counts[key] as usize] = *sample;
            counts[key] += 1;
        });
        Self { ends: counts, samples }
    }

    /// A series that has become active since the sort has no samples.
    fn of(&self, key: u32) -> &[Sample] {
        let Some(&end) = self.ends.get(key as usize) else { return &[] };
        &self.samples[key.checked_sub(1).map_or(0, |before| self.ends[before as usize]) as usize..end as usize]
    }
}

fn keyed(
    blocks: &[Arc<Block>],
    key_of: impl Fn(u32, &Sample) -> Option<u32>,
) -> impl Iterator<Item = (usize, &Sample)> {
    let all = blocks.iter().flat_map(|block| block.ids.iter().zip(&block.samples));
    all.filter_map(move |(id, sample)| Some((key_of(*id, sample)? as usize, sample)))
}
