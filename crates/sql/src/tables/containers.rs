//! AMS's table of containers. It may have millions of rows, so it is read as a stream.

use std::sync::Arc;

use datafusion::arrow::array::{Float64Array, Int64Array, RecordBatch, TimestampMillisecondArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use series::Container;
use tokio::sync::mpsc;

use super::UTC;
use super::listings::{Columns, batch_of, schema_of, texts};
use crate::error::external;
use crate::source::Source;

/// A row takes about 300 bytes, so a few batches fit even a small limit on memory.
const BATCH_ROWS: usize = 1024;

#[derive(Debug)]
struct WriteBatch {
    source: Arc<Source>,
    schema: SchemaRef,
}

pub(super) fn table(source: &Arc<Source>) -> Result<StreamingTable> {
    StreamingTable::try_new(schema(), vec![Arc::new(WriteBatch { source: source.clone(), schema: schema() })])
}

pub(super) fn schema() -> SchemaRef {
    schema_of(&of_containers(&[]))
}

impl PartitionStream for WriteBatch {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let (sender, mut hours) = mpsc::channel::<Vec<Container>>(1);
        let source = self.source.clone();
        let reading = async move {
            let store = source.store_for_rows().await?;
            // The rest of the query needs memory too.
            store.scan_containers(source.memory_limit / 4, source.now_ms, &sender).await.map_err(external)
        };
        stream.spawn_on(reading, &self.source.io);

        // Batches are made on the query's own threads, whose memory is counted.
        let batches = stream.tx();
        stream.spawn(async move {
            while let Some(reports) = hours.recv().await {
                for reports in reports.chunks(BATCH_ROWS) {
                    if batches.send(batch(reports)).await.is_err() {
                        return Ok(());
                    }
                }
            }
            Ok(())
        });
        stream.build()
    }
}

fn batch(reports: &[Container]) -> Result<RecordBatch> {
    batch_of(of_containers(reports))
}

fn of_containers(reports: &[Container]) -> Columns {
    let figure = |column: &str| {
        let index = Container::FIGURES.iter().position(|(_, known)| *known == column);
        reports.iter().map(|report| report.figures[index?]).collect::<Vec<_>>()
    };
    let less =
        |a: &str, b: &str| figure(a).into_iter().zip(figure(b)).map(|(a, b)| a?.checked_sub(b?)).collect::<Vec<_>>();
    let (durations, unused) = (less("finish_ms", "start_ms"), less("memory_limit_mb", "memory_max_mb"));
    let time = |column| Arc::new(TimestampMillisecondArray::from(figure(column)).with_timezone(UTC));
    let number = |column| Arc::new(Int64Array::from(figure(column)));
    let in_gb =
        |mb: &[Option<i64>]| Arc::new(mb.iter().map(|mb| Some((*mb)? as f64 / 1024.0)).collect::<Float64Array>());
    let over_time = |mb: &[Option<i64>]| {
        Arc::new(
            mb.iter()
                .zip(&durations)
                .map(|(mb, ms)| Some((*mb)? as f64 / 1024.0 * (*ms)? as f64))
                .collect::<Float64Array>(),
        )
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
        ("mem_requested_gb_millis", over_time(&figure("memory_limit_mb"))),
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
        ("mem_unused_gb_millis", over_time(&unused)),
    ]
}
