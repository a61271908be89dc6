//! AMS's tables of names, and its table of containers. Each is built whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ams::Served;
use async_trait::async_trait;
use datafusion::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Float64Array, Int64Array, RecordBatch, StringViewArray,
    TimestampMillisecondArray,
};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use series::{Container, Host, Name, Treatment};

use super::UTC;
use crate::error::external;
use crate::source::Source;

/// A report and its row, roughly.
const CONTAINER_SIZE: usize = 800;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Metrics,
    Hosts,
    Instances,
    Containers,
}

#[derive(Debug)]
pub(super) struct ListingTable {
    pub listing: Listing,
    pub source: Arc<Source>,
}

type Columns = Vec<(&'static str, ArrayRef)>;

impl Listing {
    pub fn schema(self) -> SchemaRef {
        let columns = self.columns(&[], &BTreeMap::new(), &[]);
        Arc::new(Schema::new(
            columns
                .iter()
                .map(|(name, values)| Field::new(*name, values.data_type().clone(), true))
                .collect::<Vec<_>>(),
        ))
    }

    fn columns(self, metrics: &[Served], hosts: &BTreeMap<Name, Host>, reports: &[Container]) -> Columns {
        match self {
            Self::Metrics => of_metrics(metrics),
            Self::Hosts => of_hosts(hosts),
            Self::Instances => of_instances(hosts),
            Self::Containers => of_containers(reports),
        }
    }
}

#[async_trait]
impl TableProvider for ListingTable {
    fn schema(&self) -> SchemaRef {
        self.listing.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut reports = Vec::new();
        if self.listing == Listing::Containers {
            let (source, store) = (self.source.clone(), self.source.store()?);
            let reading = self
                .source
                .io
                .spawn(async move { store.containers(source.memory_limit / CONTAINER_SIZE, source.now_ms).await });
            reports = reading.await.map_err(|cause| DataFusionError::ExecutionJoin(cause.into()))?.map_err(external)?;
        }
        let columns = self.listing.columns(&self.source.metrics, &self.source.hosts, &reports);
        let batch = RecordBatch::try_new(self.schema(), columns.into_iter().map(|(_, values)| values).collect())?;
        MemTable::try_new(self.schema(), vec![vec![batch]])?.scan(session, projection, &[], None).await
    }
}

fn of_metrics(metrics: &[Served]) -> Columns {
    let (names, all) =
        (|| metrics.iter().map(|served| &served.metric), || metrics.iter().map(|served| &served.metadata));
    let uuids = all().map(|metadata| (metadata.details.treatment != Treatment::Transient).then_some(metadata.uuid.0));
    let aggregated: BooleanArray = all().map(|metadata| Some(!metadata.details.skips_aggregation)).collect();
    let accepted: BooleanArray =
        all().map(|metadata| Some(metadata.details.treatment != Treatment::Filtered)).collect();
    vec![
        ("metric_name", texts(names().map(|metric| Some(&metric.name)))),
        ("app_id", texts(names().map(|metric| Some(&metric.app)))),
        ("instance_id", texts(names().map(|metric| Some(&metric.instance).filter(|instance| !instance.is_empty())))),
        ("uuid", Arc::new(uuids.collect::<BinaryArray>())),
        ("units", texts(all().map(|metadata| metadata.details.units.as_ref()))),
        ("type", texts(all().map(|metadata| metadata.details.kind.as_ref()))),
        ("start_time", Arc::new(Int64Array::from_iter_values(all().map(|metadata| metadata.start_ms)))),
        ("supports_aggregation", Arc::new(aggregated)),
        ("is_whitelisted", Arc::new(accepted)),
    ]
}

fn of_hosts(hosts: &BTreeMap<Name, Host>) -> Columns {
    let apps = |host: &Host| {
        let mut apps: Vec<&str> = host.apps.iter().map(|(app, _)| &**app).collect();
        apps.dedup();
        Some(apps.join(","))
    };
    vec![
        ("hostname", texts(hosts.keys().map(Some))),
        ("uuid", Arc::new(BinaryArray::from_iter_values(hosts.values().map(|host| host.uuid.0)))),
        ("app_ids", texts(hosts.values().map(apps))),
    ]
}

fn of_instances(hosts: &BTreeMap<Name, Host>) -> Columns {
    let pairs = hosts.iter().flat_map(|(name, host)| host.apps.iter().map(move |(_, instance)| (instance, name)));
    let pairs: BTreeSet<_> = pairs.filter(|(instance, _)| !instance.is_empty()).collect();
    vec![
        ("instance_id", texts(pairs.iter().map(|(instance, _)| Some(instance)))),
        ("hostname", texts(pairs.iter().map(|(_, host)| Some(host)))),
    ]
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

fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringViewArray>())
}
