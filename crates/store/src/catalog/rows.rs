//! The rows of the tables `metadata`, `hosts` and `retired`.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{BinaryArray, BooleanArray, Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow_schema::ArrowError;
use series::{Details, HostUuid, Metadata, Metric, MetricUuid, Name, Treatment};

use super::{Catalog, HostApp, Names};
use crate::records::{Record, number, text, texts};

/// A row of a table of names.
pub(super) trait NameRow: Record {
    fn unsaved(catalog: &Catalog) -> Vec<Self>;
    /// If `is_whole_table`, the names that `rows` lack have been removed.
    fn load(rows: Vec<Self>, is_whole_table: bool, catalog: &mut Catalog);
    /// Whether this row leaves its table when `names` are retired.
    fn leaves_with(&self, names: &Names) -> bool;
}

pub(super) struct MetricRow {
    pub metric: Metric,
    pub metadata: Metadata,
    /// Counts a metric's rows from 1. The highest holds.
    pub revision: i64,
}

/// Says that a host has reported for an app and instance.
pub(super) struct HostRow {
    pub host: Name,
    pub app: Name,
    pub instance: Name,
    pub uuid: HostUuid,
}

/// Keeps the id of a name that has left the catalog from being given to another name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum RetiredRow {
    Metric(Metric, MetricUuid),
    Host(Name, HostUuid),
}

impl NameRow for MetricRow {
    fn unsaved(catalog: &Catalog) -> Vec<Self> {
        catalog.unsaved_metric_rows()
    }

    fn load(mut rows: Vec<Self>, is_whole_table: bool, catalog: &mut Catalog) {
        if is_whole_table {
            catalog.note_removed_metrics(&rows);
        }
        // With the newest first, an unsaved change is never compared with an outdated row.
        rows.sort_by_key(|row| std::cmp::Reverse(row.revision));
        rows.into_iter().for_each(|row| catalog.load_metric_row(row));
    }

    fn leaves_with(&self, names: &Names) -> bool {
        names.metrics.contains(&self.metric)
    }
}

impl Record for MetricRow {
    const TABLE: &'static str = "metadata";

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        let all = || rows.iter().map(|row| &row.metadata);
        let starts =
            TimestampMicrosecondArray::from_iter_values(all().map(|row| row.start_ms * 1000)).with_timezone("UTC");
        let aggregates: BooleanArray = all().map(|row| Some(!row.details.skips_aggregation)).collect();
        let treatment = |row: &Metadata| Treatment::NAMES.iter().find(|(kind, _)| *kind == row.details.treatment);
        RecordBatch::try_from_iter_with_nullable([
            ("app", texts(rows.iter().map(|row| Some(&row.metric.app))), false),
            ("metric", texts(rows.iter().map(|row| Some(&row.metric.name))), false),
            ("instance", texts(rows.iter().map(|row| Some(&row.metric.instance))), false),
            ("uuid", Arc::new(BinaryArray::from_iter_values(all().map(|row| row.uuid.0))), false),
            ("type", texts(all().map(|row| row.details.kind.as_ref())), true),
            ("units", texts(all().map(|row| row.details.units.as_ref())), true),
            ("start_time", Arc::new(starts), false),
            ("supports_aggregation", Arc::new(aggregates), false),
            ("treatment", texts(all().map(|row| treatment(row).map(|(_, name)| name))), false),
            ("revision", Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row.revision))), false),
        ])
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        let (column, text) = (|name| batch.column_by_name(name), |name| text(batch, name, row));
        let skips_aggregation = !column("supports_aggregation")?.as_boolean_opt()?.value(row);
        let treatment = text("treatment")?;
        let (treatment, _) = Treatment::NAMES.into_iter().find(|(_, name)| **name == *treatment)?;
        let metadata = Metadata {
            uuid: MetricUuid(uuid(batch, row)?),
            start_ms: column("start_time")?.as_primitive_opt::<TimestampMicrosecondType>()?.value(row) / 1000,
            details: Details { kind: text("type"), units: text("units"), skips_aggregation, treatment },
        };
        let metric = Metric { app: text("app")?, name: text("metric")?, instance: text("instance")? };
        Some(Self { metric, metadata, revision: number(batch, "revision", row)? })
    }
}

impl HostRow {
    pub fn key(&self) -> HostApp {
        (self.host.clone(), self.app.clone(), self.instance.clone())
    }
}

impl NameRow for HostRow {
    fn unsaved(catalog: &Catalog) -> Vec<Self> {
        catalog.unsaved_host_rows()
    }

    fn load(rows: Vec<Self>, is_whole_table: bool, catalog: &mut Catalog) {
        if is_whole_table {
            catalog.note_removed_hosts(&rows);
        }
        rows.into_iter().for_each(|row| catalog.load_host_row(row));
    }

    fn leaves_with(&self, names: &Names) -> bool {
        names.hosts.contains(&self.key())
    }
}

impl Record for HostRow {
    const TABLE: &'static str = "hosts";

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        RecordBatch::try_from_iter_with_nullable([
            ("host", texts(rows.iter().map(|row| Some(&row.host))), false),
            ("app", texts(rows.iter().map(|row| Some(&row.app))), false),
            ("instance", texts(rows.iter().map(|row| Some(&row.instance))), false),
            ("uuid", Arc::new(BinaryArray::from_iter_values(rows.iter().map(|row| row.uuid.0))), false),
        ])
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        let [host, app, instance] = ["host", "app", "instance"].map(|column| text(batch, column, row));
        Some(Self { host: host?, app: app?, instance: instance?, uuid: HostUuid(uuid(batch, row)?) })
    }
}

impl NameRow for RetiredRow {
    fn unsaved(catalog: &Catalog) -> Vec<Self> {
        catalog.unsaved_retired.iter().cloned().collect()
    }

    fn load(rows: Vec<Self>, _: bool, catalog: &mut Catalog) {
        rows.iter().for_each(|row| catalog.load_retired_row(row));
    }

    fn leaves_with(&self, _: &Names) -> bool {
        false
    }
}

impl Record for RetiredRow {
    const TABLE: &'static str = "retired";

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        let metrics = || rows.iter().map(|row| if let Self::Metric(metric, _) = row { Some(metric) } else { None });
        let hosts = rows.iter().map(|row| if let Self::Host(host, _) = row { Some(host) } else { None });
        let uuids = rows.iter().map(|row| match row {
            Self::Metric(_, uuid) => &uuid.0[..],
            Self::Host(_, uuid) => &uuid.0[..],
        });
        RecordBatch::try_from_iter_with_nullable([
            ("app", texts(metrics().map(|metric| Some(&metric?.app))), true),
            ("metric", texts(metrics().map(|metric| Some(&metric?.name))), true),
            ("instance", texts(metrics().map(|metric| Some(&metric?.instance))), true),
            ("host", texts(hosts), true),
            ("uuid", Arc::new(BinaryArray::from_iter_values(uuids)), false),
        ])
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        let text = |column| text(batch, column, row);
        if let Some(host) = text("host") {
            return Some(Self::Host(host, HostUuid(uuid(batch, row)?)));
        }
        let metric = Metric { app: text("app")?, name: text("metric")?, instance: text("instance")? };
        Some(Self::Metric(metric, MetricUuid(uuid(batch, row)?)))
    }
}

fn uuid<const LEN: usize>(batch: &RecordBatch, row: usize) -> Option<[u8; LEN]> {
    batch.column_by_name("uuid")?.as_binary_opt::<i32>()?.value(row).try_into().ok()
}
