//! Reading container metrics.

use futures::{StreamExt, TryStreamExt};
use series::Container;

use crate::mending::sound_reports;
use crate::stages::Shared;
use crate::{Error, Store, records};

const PARALLEL_READS: usize = 8;

impl Store {
    /// The last report of each container that is within its retention. More than `max_len` are an error.
    pub async fn containers(&self, max_len: usize, now_ms: i64) -> Result<Vec<Container>, Error> {
        self.require_all_points(series::Step::Raw, series::LAST_TIME_MS)?;
        let losses = self.recorder().ok().map(|recorder| &recorder.losses);
        // What is flushed meanwhile is in the table by the time that is read.
        let mut reports = self.shared.unflushed_containers()?;
        if let Some(peers) = self.shared.peers.get() {
            reports.extend(peers.unflushed_containers().await?);
        }
        let mut table = self.tables.lock().await.containers.clone();
        table.refresh().await?;
        let files = table.files()?;
        let reads: Vec<_> =
            files.iter().map(|file| sound_reports(&self.tables, losses, &table.directory, file)).collect();
        let mut read = futures::stream::iter(reads).buffered(PARALLEL_READS);
        while let Some(more) = read.try_next().await? {
            reports.extend(more.unwrap_or_default());
            if reports.len() > max_len {
                return Err(Error::TooManyPoints(max_len));
            }
        }
        let horizon_ms = self.retention().container_horizon_ms(now_ms);
        reports.retain(|report| report.received_ms >= horizon_ms);
        Container::keep_last(&mut reports);
        Ok(reports)
    }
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
