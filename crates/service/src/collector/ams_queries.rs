//! Answers the read requests of AMS's API. The `ams` crate plans each query and writes each reply, and this file
//! connects it to the store. Every method returns the body of the reply.

use std::sync::Arc;

use ams::{Kept, Parameters, Query, Rules};
use clock::Clock;
use series::{LAST_TIME_MS, Selection, SeriesIndex, Step};
use store::{Level, Store};

use crate::error::Error;

/// Writing a larger reply would hold up the other requests of its thread, so the runtime is told first. A point takes
/// about 25 bytes of JSON, so this is a reply of 256 KiB.
const MAX_INLINE_POINTS: usize = 256 * 1024 / 25;

/// One cluster's metrics, as AMS's clients see them.
pub struct AmsQueries {
    store: Arc<Store>,
    rules: Rules,
    clock: Clock,
}

impl AmsQueries {
    pub fn new(store: Arc<Store>, rules: Rules, clock: Clock) -> Self {
        Self { store, rules, clock }
    }

    /// The points of the series that `parameters` select.
    pub async fn points(&self, parameters: &Parameters) -> Result<Vec<u8>, Error> {
        let querier = self.store.querier();
        let now_ms = self.clock.now_ms();
        let host_horizon_ms = querier.retention().host_horizon_ms(now_ms);
        let query = Query::parse(parameters, &self.rules)?.with_host_horizon(host_horizon_ms);
        querier.sync_with_peers().await;

        // This check comes before the plan, because a requested name may be known only to a silent collector.
        let end_ms = query.time_ms().map_or(LAST_TIME_MS, |time_ms| time_ms.end);
        querier.require_all_points(Step::Day, end_ms)?;
        let kept = |step, is_cluster| Kept {
            horizon_ms: querier.horizon_ms(step, now_ms),
            coarser_until_ms: querier.coarser_until_ms(Level { is_cluster, step }),
        };
        let plan = querier.with_index(|index| query.plan(index, &self.rules, kept))?;

        // All selections of the plan share one limit on points.
        let limit = self.store.limits().max_points();
        let mut points_left = limit;
        let mut results = Vec::new();
        for selection in plan.selections() {
            let selected = querier.select(Selection { max_points: points_left, ..selection.clone() }, now_ms).await;
            let series = selected.map_err(|error| match error {
                store::Error::TooManyPoints(_) => {
                    Error::TooManyPoints(format!("the answer has more than {limit} points"))
                }
                other => other.into(),
            })?;
            points_left = points_left.saturating_sub(series.iter().map(|series| series.points.len()).sum());
            results.push(series);
        }
        let is_small = limit - points_left <= MAX_INLINE_POINTS;
        Ok(if is_small { plan.reply(results) } else { tokio::task::block_in_place(|| plan.reply(results)) })
    }

    /// The hosts, each with the apps that have reported from it.
    pub async fn hosts(&self) -> Vec<u8> {
        self.with_index(ams::hosts_reply).await
    }

    /// The metrics of each app, with their units and types.
    pub async fn metadata(&self, parameters: &Parameters) -> Result<Vec<u8>, Error> {
        Ok(self.with_index(|index| ams::metadata_reply(index, &self.rules, parameters)).await?)
    }

    /// The hosts of each app of each instance.
    pub async fn instances(&self, parameters: &Parameters) -> Result<Vec<u8>, Error> {
        Ok(self.with_index(|index| ams::instances_reply(index, &self.rules, parameters)).await?)
    }

    /// The bytes of AMS's id for a series, or `None` if there is no such series.
    pub async fn uuid(&self, parameters: &Parameters) -> Result<Option<Vec<u8>>, Error> {
        Ok(self.with_index(|index| ams::uuid_reply(index, &self.rules, parameters)).await?)
    }

    /// The number of metrics of each app, and the number of hosts.
    pub async fn summary(&self) -> Vec<u8> {
        self.with_index(|index| ams::summary_reply(index, self.clock.now_ms())).await
    }

    /// Calls `read` with the names that have been sent to any collector of the archive.
    async fn with_index<T>(&self, read: impl FnOnce(&SeriesIndex) -> T) -> T {
        let querier = self.store.querier();
        querier.sync_with_peers().await;
        querier.with_index(read)
    }
}
