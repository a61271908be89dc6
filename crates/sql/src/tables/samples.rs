//! The table of Prometheus's labelled samples, and the function `label`, which reads one label of its rows.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{
    ArrayRef, AsArray, Float64Array, RecordBatch, RecordBatchOptions, StringViewArray, TimestampMillisecondArray,
    UInt32Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::project_schema;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarUDF, Volatility, create_udf};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use futures::StreamExt;
use samples::{Comparison, LabelledSeries, METRIC_NAME, Matcher, Sample, Selector, label_value};
use series::{LAST_TIME_MS, Step};
use store::Store;
use tokio::sync::mpsc::Sender;

use super::batch::{Columns, batch_of, schema_of, texts, with_cluster};
use super::filters;
use super::lazy_scan::LazyScan;
use super::metrics::MetricsTable;
use crate::cluster_context::ClusterContext;
use crate::error::from_store;
use crate::types::UTC;

const BATCH_ROWS: usize = 8192;
/// The files of this much time are opened together.
const SPAN_MS: i64 = 6 * Step::Hour.ms();

#[derive(Debug, Clone, Copy)]
pub(super) struct Samples;

struct SampleScan {
    context: Arc<ClusterContext>,
    selector: Selector,
    time_ms: Range<i64>,
    schema: SchemaRef,
}

/// The rows of one batch.
#[derive(Default)]
struct Rows {
    labels: Vec<samples::Labels>,
    /// For each sample, the index of its labels.
    series: Vec<u32>,
    samples: Vec<Sample>,
}

#[async_trait]
impl MetricsTable for Samples {
    fn schema(self) -> SchemaRef {
        schema_of(&with_cluster(Rows::default().columns(), ""))
    }

    fn rows_per_cluster(self) -> usize {
        100_000_000
    }

    async fn scan(
        self,
        context: Arc<ClusterContext>,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let metrics = filters::required_values("metric", filters, self.schema(), session)?;
        let pattern =
            metrics.map(|metrics| metrics.iter().map(|metric| regex::escape(metric)).collect::<Vec<_>>().join("|"));
        let selector =
            Selector::new(pattern.and_then(|pattern| Matcher::new(METRIC_NAME, Comparison::Matches, &pattern).ok()));
        let ranges =
            filters.iter().filter(|filter| filters::uses_only(filter, &["time"])).filter_map(filters::time_range);
        let time_ms = ranges.fold(0..LAST_TIME_MS, |a, b| a.start.max(b.start)..a.end.min(b.end));
        let description = format!("SampleScan: metrics={:?}, time={time_ms:?}", selector.metric_prefixes());
        let schema = project_schema(&self.schema(), projection)?;
        let scan = Arc::new(SampleScan { context, selector, time_ms, schema: schema.clone() });
        let start = move |_| {
            let mut stream = RecordBatchReceiverStreamBuilder::new(scan.schema.clone(), 2);
            let (reading, batches) = (scan.clone(), stream.tx());
            let read = move || {
                let store = reading.context.server_runtime.block_on(reading.context.store())?;
                reading.read(&store, &batches).map_err(from_store)
            };
            stream.spawn_blocking_on(read, &scan.context.server_runtime);
            scan.context.meter.adopt(stream.build()).boxed()
        };
        Ok(Arc::new(LazyScan::new(description, schema, self.rows_per_cluster(), Arc::new(start))))
    }
}

impl SampleScan {
    /// This blocks until all rows are sent, or until the receiver is dropped.
    fn read(&self, store: &Store, batches: &Sender<Result<RecordBatch>>) -> Result<(), store::Error> {
        let ClusterContext { now_ms, memory_limit, stats, meter, .. } = &*self.context;
        let reader = store.sample_reader(*now_ms);
        reader.repair()?;
        let max_bytes = (*memory_limit).min(meter.unused()) / 4;
        let _charge = meter.charge(max_bytes);
        let send = |rows: Rows| batches.blocking_send(self.batch(&rows)).map_err(|_| store::Error::Abandoned);
        let mut rows = Rows::default();
        for span in self.spans(reader.stored_time_ms().unwrap_or_default()) {
            reader.scan(&self.selector, &span, stats.clone(), max_bytes)?(
                &mut |LabelledSeries { labels, samples }| {
                    rows.series.extend(std::iter::repeat_n(rows.labels.len() as u32, samples.len()));
                    rows.labels.push(labels);
                    rows.samples.extend(samples);
                    if rows.samples.len() >= BATCH_ROWS { send(std::mem::take(&mut rows)) } else { Ok(()) }
                },
            )?;
        }
        send(rows)
    }

    /// Divides the wanted time. The first and the last span reach beyond what is `stored`, for other collectors' samples.
    fn spans(&self, stored_ms: Range<i64>) -> Vec<Range<i64>> {
        let inner = (stored_ms.start / SPAN_MS + 1..=stored_ms.end / SPAN_MS).map(|span| span * SPAN_MS);
        let inner = inner.filter(|time_ms| self.time_ms.contains(time_ms));
        let bounds: Vec<i64> = [self.time_ms.start].into_iter().chain(inner).chain([self.time_ms.end]).collect();
        bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
    }

    fn batch(&self, rows: &Rows) -> Result<RecordBatch> {
        let all = batch_of(with_cluster(rows.columns(), &self.context.cluster))?;
        let wanted =
            self.schema.fields().iter().filter_map(|field| all.column_by_name(field.name()).cloned()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(all.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), wanted, &options)?)
    }
}

impl Rows {
    fn columns(&self) -> Columns {
        let series = UInt32Array::from(self.series.clone());
        // The rows of a series then share the bytes of its text.
        let repeated = |of_series: ArrayRef| take(&of_series, &series, None).unwrap_or(of_series);
        let times = TimestampMillisecondArray::from_iter_values(self.samples.iter().map(|sample| sample.time_ms));
        let values: Float64Array =
            self.samples.iter().map(|sample| (!sample.is_stale()).then_some(sample.value)).collect();
        vec![
            ("metric", repeated(texts(self.labels.iter().map(|labels| Some(&labels.metric))))),
            ("labels", repeated(texts(self.labels.iter().map(|labels| Some(&labels.json))))),
            ("time", Arc::new(times.with_timezone(UTC))),
            ("value", Arc::new(values)),
        ]
    }
}

/// `label(labels, 'job')` is the value of that label, or null if there is none.
pub(super) fn label_function() -> ScalarUDF {
    let read = |arguments: &[ColumnarValue]| {
        let arrays = ColumnarValue::values_to_arrays(arguments)?;
        let pairs = arrays[0].as_string_view().iter().zip(arrays[1].as_string_view());
        let values = pairs.map(|(labels, name)| Some(label_value(labels?, name?)).filter(|value| !value.is_empty()));
        Ok(ColumnarValue::Array(Arc::new(values.collect::<StringViewArray>())))
    };
    create_udf("label", vec![DataType::Utf8View; 2], DataType::Utf8View, Volatility::Immutable, Arc::new(read))
}
