//! The rows of the tables `metadata` and `hosts`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow_schema::ArrowError;
use series::{Details, HostUuid, Metadata, Metric, MetricUuid, Name};

use super::Catalog;

/// A row of an append-only table of names.
pub(super) trait Row: Sized {
    const TABLE: &'static str;

    fn unsaved(catalog: &Catalog) -> Vec<Self>;
    fn load_into(self, catalog: &mut Catalog);
    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError>;
    /// `None` if a column is missing or of another type.
    fn decode(batch: &RecordBatch, row: usize) -> Option<Self>;
}

pub(super) struct MetricRow {
    pub metadata: Metadata,
    /// Counts a metric's rows from 1. The highest holds.
    pub revision: i64,
}

/// Says that a host has reported for an app.
pub(super) struct HostRow {
    pub host: Name,
    pub app: Name,
    pub uuid: HostUuid,
}

impl Row for MetricRow {
    const TABLE: &'static str = "metadata";

    fn unsaved(catalog: &Catalog) -> Vec<Self> {
        catalog.unsaved_metric_rows()
    }

    fn load_into(self, catalog: &mut Catalog) {
        catalog.load_metric_row(self);
    }

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        let all = || rows.iter().map(|row| &row.metadata);
        let starts =
            TimestampMicrosecondArray::from_iter_values(all().map(|row| row.start_ms * 1000)).with_timezone("UTC");
        let aggregates: BooleanArray = all().map(|row| Some(!row.details.skips_aggregation)).collect();
        RecordBatch::try_from_iter_with_nullable([
            ("app", texts(all().map(|row| Some(&row.metric.app))), false),
            ("metric", texts(all().map(|row| Some(&row.metric.name))), false),
            ("instance", texts(all().map(|row| Some(&row.metric.instance))), false),
            ("uuid", Arc::new(BinaryArray::from_iter_values(all().map(|row| row.uuid.0))), false),
            ("type", texts(all().map(|row| row.details.kind.as_ref())), true),
            ("units", texts(all().map(|row| row.details.units.as_ref())), true),
            ("start_time", Arc::new(starts), false),
            ("supports_aggregation", Arc::new(aggregates), false),
            ("revision", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.revision))), false),
        ])
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        let (column, text) = (|name| batch.column_by_name(name), |name| text(batch, name, row));
        let skips_aggregation = !column("supports_aggregation")?.as_boolean_opt()?.value(row);
        let metadata = Metadata {
            metric: Metric { app: text("app")?, name: text("metric")?, instance: text("instance")? },
            uuid: MetricUuid(uuid(batch, row)?),
            start_ms: column("start_time")?.as_primitive_opt::<TimestampMicrosecondType>()?.value(row) / 1000,
            details: Details { kind: text("type"), units: text("units"), skips_aggregation },
        };
        Some(Self { metadata, revision: column("revision")?.as_primitive_opt::<Int64Type>()?.value(row) })
    }
}

impl Row for HostRow {
    const TABLE: &'static str = "hosts";

    fn unsaved(catalog: &Catalog) -> Vec<Self> {
        catalog.unsaved_host_rows()
    }

    fn load_into(self, catalog: &mut Catalog) {
        catalog.load_host_row(self);
    }

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_from_iter_with_nullable([
            ("host", texts(rows.iter().map(|row| Some(&row.host))), false),
            ("app", texts(rows.iter().map(|row| Some(&row.app))), false),
            ("uuid", Arc::new(BinaryArray::from_iter_values(rows.iter().map(|row| row.uuid.0))), false),
        ])
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        Some(Self { host: text(batch, "host", row)?, app: text(batch, "app", row)?, uuid: HostUuid(uuid(batch, row)?) })
    }
}

fn texts<'a>(names: impl Iterator<Item = Option<&'a Name>>) -> ArrayRef {
    Arc::new(names.collect::<StringArray>())
}

fn text(batch: &RecordBatch, column: &str, row: usize) -> Option<Name> {
    let column = batch.column_by_name(column)?.as_string_opt::<i32>()?;
    column.is_valid(row).then(|| column.value(row).into())
}

fn uuid<const LEN: usize>(batch: &RecordBatch, row: usize) -> Option<[u8; LEN]> {
    batch.column_by_name("uuid")?.as_binary_opt::<i32>()?.value(row).try_into().ok()
}
