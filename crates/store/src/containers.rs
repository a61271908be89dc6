//! Reading container metrics, in memory that does not grow with their number.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt};
use series::{Container, LAST_TIME_MS, Name, Step};
use tokio::sync::mpsc::Sender;

use crate::layout::period_of;
use crate::mending::sound_reports;
use crate::stages::Shared;
use crate::table::{DataFile, Directory};
use crate::{Error, Store, records};

const PARALLEL_READS: usize = 4;
/// About how many bytes a report takes in memory, and an id in a set.
const REPORT_SIZE: usize = 450;
const ID_SIZE: usize = 100;

/// One reading of all files, which yields the containers whose ids hash to `index` of `count`.
struct Pass {
    index: u64,
    count: u64,
    /// The containers that were yielded. Hours are read newest first, so any further report of them is older.
    yielded: HashSet<Name>,
    /// The reports that were read and not yielded yet.
    waiting: Vec<Container>,
}

impl Store {
    /// Sends the last report of each container that is within its retention, an hour at a time and in no order.
    ///
    /// It holds about `memory` bytes at most. If the ids of all containers need more than that, it reads the files
    /// several times, each time for a share of the containers.
    pub async fn scan_containers(&self, memory: usize, now_ms: i64, to: &Sender<Vec<Container>>) -> Result<(), Error> {
        self.require_all_points(Step::Raw, LAST_TIME_MS)?;
        // What is flushed meanwhile is in the table by the time that is read.
        let mut unflushed = self.shared.unflushed_containers()?;
        if let Some(peers) = self.shared.peers.get() {
            unflushed.extend(peers.unflushed_containers().await?);
        }
        self.require_all_points(Step::Raw, LAST_TIME_MS)?;
        let mut table = self.tables.lock().await.containers.clone();
        table.refresh().await?;
        let horizon_ms = self.retention().container_horizon_ms(now_ms);
        let mut by_hour = BTreeMap::from([(horizon_ms, Vec::new())]);
        for file in table.files()? {
            by_hour.entry(period_of(&file).unwrap_or(horizon_ms)).or_default().push(file);
        }
        let by_hour = by_hour.split_off(&horizon_ms);

        let count = passes_needed(&by_hour, memory);
        for index in 0..count {
            let mut pass = Pass { index, count, yielded: HashSet::new(), waiting: Vec::new() };
            pass.add(unflushed.iter().cloned());
            for (hour_ms, files) in by_hour.iter().rev() {
                self.read_containers(&table.directory, files, &mut pass).await?;
                to.send(pass.take_from(*hour_ms)).await.map_err(|_| Error::Abandoned)?;
            }
        }
        Ok(())
    }

    async fn read_containers(&self, directory: &Directory, files: &[DataFile], pass: &mut Pass) -> Result<(), Error> {
        let losses = self.recorder().ok().map(|recorder| &recorder.losses);
        let reads: Vec<_> = files.iter().map(|file| sound_reports(&self.tables, losses, directory, file)).collect();
        let mut read = futures::stream::iter(reads).buffered(PARALLEL_READS);
        while let Some(reports) = read.try_next().await? {
            pass.add(reports.into_iter().flatten());
        }
        Ok(())
    }
}

impl Pass {
    fn add(&mut self, reports: impl Iterator<Item = Container>) {
        let is_ours = |report: &Container| crc_fast::crc64_nvme(report.id.as_bytes()) % self.count == self.index;
        self.waiting.extend(reports.filter(is_ours));
    }

    /// Yields the last reports among those that came at or after `hour_ms`. A file belongs to the hour of its newest
    /// report, so it may hold older ones too. Those wait, since a file of their own hour may have a later one.
    fn take_from(&mut self, hour_ms: i64) -> Vec<Container> {
        let mut reports: Vec<_> = self.waiting.extract_if(.., |report| report.received_ms >= hour_ms).collect();
        Container::keep_last(&mut reports);
        reports.retain(|report| self.yielded.insert(report.id.clone()));
        reports
    }
}

/// A pass holds the ids of all its containers, and its reports of one hour.
fn passes_needed(by_hour: &BTreeMap<i64, Vec<DataFile>>, memory: usize) -> u64 {
    let rows: Vec<usize> = by_hour.values().map(|files| files.iter().map(records::count).sum()).collect();
    let size = rows.iter().sum::<usize>() * ID_SIZE + rows.iter().max().unwrap_or(&0) * REPORT_SIZE;
    size.div_ceil(memory.max(1)).max(1) as u64
}

impl Shared {
    pub fn unflushed_containers(&self) -> Result<Vec<Container>, Error> {
        let (mut reports, packed): (Vec<Container>, _) = {
            let stages = self.read();
            (stages.heads().flat_map(|head| head.containers.clone()).collect(), stages.packed.clone())
        };
        for (file, bytes) in packed.iter().filter_map(|batch| batch.containers.clone()) {
            reports.extend(records::decode(bytes).map_err(|error| Error::table(&file.path, &error))?);
        }
        Ok(reports)
    }
}
