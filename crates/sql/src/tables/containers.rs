//! AMS's table of containers. It may have millions of rows, so it is read as a stream.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{Float64Array, Int64Array, RecordBatch, TimestampMillisecondArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use series::Container;
use tokio::sync::mpsc;

use super::batch::{Columns, batch_of, schema_of, texts, with_cluster};
use super::metrics::MetricsTable;
use crate::cluster_context::ClusterContext;
use crate::error::from_store;
use crate::memory::MemoryMeter;
use crate::types::UTC;

/// A row takes about 300 bytes, so a few batches fit even a small limit on memory.
const BATCH_ROWS: usize = 1024;

#[derive(Debug, Clone, Copy)]
pub(super) struct Containers;

/// The only partition of a cluster's rows.
#[derive(Debug)]
struct ContainerScan {
    context: Arc<ClusterContext>,
    schema: SchemaRef,
}

#[async_trait]
impl MetricsTable for Containers {
    fn schema(self) -> SchemaRef {
        schema_of(&with_cluster(container_columns(&[]), ""))
    }

    fn rows_per_cluster(self) -> usize {
        100_000
    }

    async fn scan(
        self,
        context: Arc<ClusterContext>,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let scan = ContainerScan { context, schema: self.schema() };
        StreamingTable::try_new(self.schema(), vec![Arc::new(scan)])?.scan(session, projection, &[], None).await
    }
}

impl PartitionStream for ContainerScan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (sender, mut hours) = mpsc::channel::<Vec<Container>>(1);
        let context = self.context.clone();
        let reading = async move {
            let store = context.store().await?;
            // The scan gets a quarter of the memory, because the rest of the query needs some too.
            store.querier().scan_containers(context.memory_limit / 4, context.now_ms, &sender).await.map_err(from_store)
        };
        stream.spawn_on(reading, &self.context.server_runtime);

        // Batches are made on the query's own threads, whose memory is counted.
        let batches = stream.tx();
        let context = self.context.clone();
        stream.spawn(async move {
            let visible = context.visible_applications().await?;
            while let Some(mut reports) = hours.recv().await {
                if let Some(visible) = &visible {
                    MemoryMeter::uncounted(|| reports.retain(|report| visible.contains(&*report.application)));
                }
                for reports in reports.chunks(BATCH_ROWS) {
                    if batches.send(batch(reports, &context.cluster)).await.is_err() {
                        return Ok(());
                    }
                }
                // The server's threads have allocated the reports.
                MemoryMeter::uncounted(|| drop(reports));
            }
            Ok(())
        });
        stream.build()
    }
}

fn batch(reports: &[Container], cluster: &str) -> Result<RecordBatch> {
    batch_of(with_cluster(container_columns(reports), cluster))
}

fn container_columns(reports: &[Container]) -> Columns {
    // Each of these helpers computes one value for each report.
    let figure = |column: &str| {
        let index = Container::FIGURES.iter().position(|(_, known)| *known == column);
        reports.iter().map(|report| report.figures[index?]).collect::<Vec<_>>()
    };
    let difference =
        |a: &str, b: &str| figure(a).into_iter().zip(figure(b)).map(|(a, b)| a?.checked_sub(b?)).collect::<Vec<_>>();
    let durations = difference("finish_ms", "start_ms");
    let unused = difference("memory_limit_mb", "memory_max_mb");
    let time = |column| Arc::new(TimestampMillisecondArray::from(figure(column)).with_timezone(UTC));
    let number = |column| Arc::new(Int64Array::from(figure(column)));
    let in_gb =
        |mb: &[Option<i64>]| Arc::new(mb.iter().map(|mb| Some((*mb)? as f64 / 1024.0)).collect::<Float64Array>());
    let in_gb_millis = |mb: &[Option<i64>]| {
        let products = mb.iter().zip(&durations).map(|(mb, ms)| Some((*mb)? as f64 / 1024.0 * (*ms)? as f64));
        Arc::new(products.collect::<Float64Array>())
    };
    vec![
        ("app_id", texts(reports.iter().map(|report| Some(&report.application)))),
        ("container_id", texts(reports.iter().map(|report| Some(&report.id)))),
        ("start_time", time("start_ms")),
        ("finish_time", time("finish_ms")),
        ("duration", Arc::new(Int64Array::from(durations.clone()))),
        ("hostname", texts(reports.iter().map(|report| report.host.as_ref()))),
        ("exit_code", number("exit_code")),
        ("localization_duration", number("localization_ms")),
        ("launch_duration", number("launch_ms")),
        ("mem_requested_gb", in_gb(&figure("memory_limit_mb"))),
        ("mem_requested_gb_millis", in_gb_millis(&figure("memory_limit_mb"))),
        ("mem_virtual_gb", in_gb(&figure("virtual_limit_mb"))),
        ("mem_used_gb_min", in_gb(&figure("memory_min_mb"))),
        ("mem_used_gb_max", in_gb(&figure("memory_max_mb"))),
        ("mem_used_gb_avg", in_gb(&figure("memory_avg_mb"))),
        ("mem_used_gb_50_pct", in_gb(&figure("memory_p50_mb"))),
        ("mem_used_gb_75_pct", in_gb(&figure("memory_p75_mb"))),
        ("mem_used_gb_90_pct", in_gb(&figure("memory_p90_mb"))),
        ("mem_used_gb_95_pct", in_gb(&figure("memory_p95_mb"))),
        ("mem_used_gb_99_pct", in_gb(&figure("memory_p99_mb"))),
        ("mem_unused_gb", in_gb(&unused)),
        ("mem_unused_gb_millis", in_gb_millis(&unused)),
    ]
}
