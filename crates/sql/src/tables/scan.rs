//! The step of a plan that reads series from the store.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use series::{Name, Point, Series, Step};
use store::{Scan, ScanRequest};
use tokio::sync::mpsc::Sender;

use super::columns::{self, Column, Key};
use super::pruning::Wanted;
use super::rows::Rows;
use super::{Kind, SeriesTable};
use crate::error::external;

const BATCH_ROWS: usize = 8192;
/// A guess, which only has to make a join keep a table of names in memory and not this one.
const ROWS_PER_SERIES: usize = 1_000_000;

pub(super) struct SeriesScan {
    reading: Arc<Reading>,
    properties: Arc<PlanProperties>,
}

struct Reading {
    table: SeriesTable,
    columns: Vec<Column>,
    wanted: Wanted,
    scan: Scan,
    partitions: usize,
}

impl SeriesScan {
    pub async fn open(table: SeriesTable, columns: Vec<Column>, wanted: Wanted, max_partitions: usize) -> Result<Self> {
        let (level, source, asked) = (table.kind.level(), table.source.clone(), &wanted.time_ms);
        let offset_ms = ams::stamp_offset_ms(level.step);
        let is_all = !level.is_cluster
            && wanted.metrics.len() == source.metrics.iter().filter(|served| served.origin.is_none()).count();
        let sought = ScanRequest {
            level,
            metrics: (!is_all).then(|| wanted.metrics.keys().map(|(metric, _)| metric.clone()).collect()),
            hosts: wanted.hosts.clone(),
            time_ms: match table.kind {
                Kind::Minutes | Kind::TransientMinutes => Step::Minute.floor(asked.start)..Step::Minute.ceil(asked.end),
                _ => asked.start - offset_ms..asked.end - offset_ms,
            },
            max_recent_points: source.memory_limit / size_of::<Point>() / 4,
        };
        let opening = table.source.io.spawn(async move {
            let store = source.store_for_rows().await?;
            store.scan(sought, source.effort.clone(), source.now_ms).await.map_err(external)
        });
        let scan = opening.await.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))??;
        let partitions = scan.parts().clamp(1, max_partitions);
        let properties = PlanProperties::new(
            EquivalenceProperties::new(columns::schema(&columns)),
            Partitioning::UnknownPartitioning(partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Self {
            reading: Arc::new(Reading { table, columns, wanted, scan, partitions }),
            properties: properties.into(),
        })
    }
}

impl Reading {
    /// Blocks until the partition is read, or nobody listens.
    fn send(&self, partition: usize, batches: &Sender<Result<RecordBatch>>) -> Result<(), store::Error> {
        let (SeriesTable { kind, source }, mut rows) = (&self.table, Rows::new(self.table.kind, &self.columns));
        let send = |rows: &mut Rows, least: usize| {
            let is_heard = if rows.len() >= least {
                batches.blocking_send(rows.batch(&source.cluster)).is_ok()
            } else {
                !batches.is_closed()
            };
            if is_heard { Ok(()) } else { Err(store::Error::Abandoned) }
        };
        for part in (partition..self.scan.parts()).step_by(self.partitions) {
            if let Kind::Rollups(_) = kind {
                self.scan.buckets(part, |series| {
                    self.key(&series).inspect(|key| rows.add_buckets(*key, &series.points));
                    send(&mut rows, BATCH_ROWS)
                })?;
            } else {
                self.scan.points(part, |series| {
                    self.key(&series).inspect(|key| rows.add_points(*key, &series.points, &self.wanted.time_ms));
                    send(&mut rows, BATCH_ROWS)
                })?;
            }
        }
        send(&mut rows, 1)
    }

    /// `None` for a series that is not wanted, or is newer than the query.
    fn key<P>(&self, series: &Series<P>) -> Option<Key<'_>> {
        let source = &self.table.source;
        let (hosts_of, host) = if self.table.kind.level().is_cluster {
            (series.host.clone(), None)
        } else {
            let (name, host) = source.hosts.get_key_value(&series.host)?;
            (Name::default(), Some((name, host.uuid)))
        };
        let index = self.wanted.metrics.get(&(series.metric.clone(), hosts_of))?;
        Some(Key { metric: Some(&source.metrics[*index]), host })
    }

    fn hosts(&self) -> usize {
        let all = if self.table.kind.level().is_cluster { 1 } else { self.table.source.hosts.len() };
        self.wanted.hosts.as_ref().map_or(all, std::collections::BTreeSet::len)
    }
}

impl ExecutionPlan for SeriesScan {
    fn name(&self) -> &'static str {
        "SeriesScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema(), 2);
        let (reading, batches) = (self.reading.clone(), stream.tx());
        stream.spawn_blocking_on(
            move || reading.send(partition, &batches).map_err(external),
            &self.reading.table.source.io,
        );
        Ok(stream.build())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = (self.reading.wanted.metrics.len() * self.reading.hosts()).saturating_mul(ROWS_PER_SERIES);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(rows))))
    }
}

impl DisplayAs for SeriesScan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let Reading { table, wanted, .. } = &*self.reading;
        let (metrics, hosts) = (wanted.metrics.len(), self.reading.hosts());
        write!(f, "SeriesScan: {:?}, metrics={metrics}, hosts={hosts}, time={:?}", table.kind, wanted.time_ms)
    }
}

impl fmt::Debug for SeriesScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
