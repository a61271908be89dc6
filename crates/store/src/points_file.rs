//! Parquet files of raw points, sorted by app, metric, instance, host and time.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use arrow_array::builder::{Float64Builder, StringBuilder, TimestampMicrosecondBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Schema, SchemaRef, TimeUnit};
use futures::TryStreamExt;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ArrowWriter, ParquetRecordBatchStreamBuilder};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use series::{Metric, Name, Point, Series};

use crate::Selection;
use crate::head::Head;

const HOUR_MS: i64 = 3_600_000;
const BATCH_ROWS: usize = 8192;
const ROW_GROUP_ROWS: usize = 128 * 1024;
const NAME_COLUMNS: [&str; 4] = ["app", "metric", "instance", "host"];

/// The columns in a file. The table adds the partition column.
pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let names = NAME_COLUMNS.map(|name| Field::new(name, DataType::Utf8, false));
    let rest = [Field::new("time", timestamp(), false), Field::new("value", DataType::Float64, false)];
    Arc::new(Schema::new([&names[..], &rest].concat()))
});

/// Delta's timestamp type, which is always in microseconds.
pub(crate) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub(crate) fn compressed() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()))
}

/// The points of one UTC hour, encoded.
pub(crate) struct Encoded {
    pub bytes: Vec<u8>,
    pub rows: usize,
    pub first_ms: i64,
    pub last_ms: i64,
}

/// One file for each hour that the head has points in, made one at a time.
pub(crate) fn encode(head: &Head) -> impl Iterator<Item = Result<Encoded>> {
    let mut by_hour = BTreeMap::<i64, Vec<_>>::new();
    for (metric, host, points) in head.sorted() {
        for run in points.chunk_by(|a, b| a.time_ms / HOUR_MS == b.time_ms / HOUR_MS) {
            by_hour.entry(run[0].time_ms / HOUR_MS).or_default().push((metric, host, run.to_vec()));
        }
    }
    by_hour.into_values().map(|series| encode_hour(&series))
}

fn encode_hour(series: &[(&Metric, &Name, Vec<Point>)]) -> Result<Encoded> {
    let properties = compressed()
        .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
        .set_column_dictionary_enabled("time".into(), false)
        .set_column_encoding("time".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_dictionary_enabled("value".into(), false);
    let mut writer = ArrowWriter::try_new(Vec::new(), SCHEMA.clone(), Some(properties.build()))?;
    let mut rows = series
        .iter()
        .flat_map(|(metric, host, points)| points.iter().map(move |point| (metric, host, point)))
        .peekable();
    let (mut count, mut first_ms, mut last_ms) = (0, i64::MAX, i64::MIN);
    while rows.peek().is_some() {
        let mut names = NAME_COLUMNS.map(|_| StringBuilder::new());
        let (mut times, mut values) = (TimestampMicrosecondBuilder::new().with_timezone("UTC"), Float64Builder::new());
        for (metric, host, point) in rows.by_ref().take(BATCH_ROWS) {
            names
                .iter_mut()
                .zip([&metric.app, &metric.name, &metric.instance, host])
                .for_each(|(column, name)| column.append_value(name));
            times.append_value(point.time_ms * 1000);
            values.append_value(point.value);
            (count, first_ms, last_ms) = (count + 1, first_ms.min(point.time_ms), last_ms.max(point.time_ms));
        }
        let mut columns: Vec<ArrayRef> = names.iter_mut().map(|column| Arc::new(column.finish()) as ArrayRef).collect();
        columns.extend([Arc::new(times.finish()) as ArrayRef, Arc::new(values.finish())]);
        writer.write(&RecordBatch::try_new(SCHEMA.clone(), columns)?)?;
    }
    Ok(Encoded { bytes: writer.into_inner()?, rows: count, first_ms, last_ms })
}

/// The selected series of one file. It stops early once the answer is sure to be too large.
pub(crate) async fn select(file: impl AsyncFileReader + Unpin + 'static, selection: &Selection) -> Result<Vec<Series>> {
    let builder = ParquetRecordBatchStreamBuilder::new(file).await?;
    let groups = builder.metadata().row_groups().iter().enumerate();
    let wanted = groups.filter(|(_, group)| may_hold(group, selection)).map(|(index, _)| index).collect();
    let mut batches = builder.with_row_groups(wanted).with_batch_size(BATCH_ROWS).build()?;
    let (mut found, mut count) = (Vec::new(), 0);
    while count <= selection.max_points
        && let Some(batch) = batches.try_next().await?
    {
        let series = select_rows(&batch, selection)
            .ok_or_else(|| ParquetError::General("these are not howdah's columns".into()))?;
        count += series.iter().map(|series| series.points.len()).sum::<usize>();
        found.extend(series);
    }
    Ok(found)
}

fn may_hold(group: &RowGroupMetaData, selection: &Selection) -> bool {
    let spans = |column: &str, name: &str| {
        let chunk = group.columns().iter().find(|chunk| chunk.column_descr().name() == column);
        let bounds = chunk
            .and_then(|chunk| chunk.statistics())
            .and_then(|stats| stats.min_bytes_opt().zip(stats.max_bytes_opt()));
        bounds.is_none_or(|(min, max)| (min..=max).contains(&name.as_bytes()))
    };
    selection.metrics.iter().any(|metric| spans("app", &metric.app) && spans("metric", &metric.name))
}

fn select_rows(batch: &RecordBatch, selection: &Selection) -> Option<Vec<Series>> {
    let [app, metric, instance, host] = NAME_COLUMNS.map(|name| batch.column_by_name(name)?.as_string_opt::<i32>());
    let columns = [app?, metric?, instance?, host?];
    let times = batch.column_by_name("time")?.as_primitive_opt::<TimestampMicrosecondType>()?;
    let values = batch.column_by_name("value")?.as_primitive_opt::<Float64Type>()?;

    let names = |row| columns.map(|column| column.value(row));
    let rows: Vec<usize> = (0..batch.num_rows()).collect();
    let selected = rows.chunk_by(|a, b| names(*a) == names(*b)).filter_map(|run| {
        let [app, name, instance, host] = names(run[0]);
        let host = selection.hosts.get(host)?.clone();
        let metric =
            selection.metrics.get(&Metric { app: app.into(), name: name.into(), instance: instance.into() })?.clone();
        let points = run.iter().map(|&row| Point { time_ms: times.value(row) / 1000, value: values.value(row) });
        Some(Series {
            metric,
            host,
            points: points.filter(|point| selection.time_ms.contains(&point.time_ms)).collect(),
        })
    });
    Some(selected.collect())
}
