//! AMS's tables of names. Each is built whole.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ams::Served;
use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, BinaryArray, BooleanArray, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use series::{Host, Name, Treatment};

use crate::source::Source;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Metrics,
    Hosts,
    Instances,
}

#[derive(Debug)]
pub(super) struct ListingTable {
    pub listing: Listing,
    pub source: Arc<Source>,
}

pub(super) type Columns = Vec<(&'static str, ArrayRef)>;

impl Listing {
    pub fn schema(self) -> SchemaRef {
        schema_of(&self.columns(&[], &BTreeMap::new()))
    }

    fn columns(self, metrics: &[Served], hosts: &BTreeMap<Name, Host>) -> Columns {
        match self {
            Self::Metrics => of_metrics(metrics),
            Self::Hosts => of_hosts(hosts),
            Self::Instances => of_instances(hosts),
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
        let batch = batch_of(self.listing.columns(&self.source.metrics, &self.source.hosts))?;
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

pub(super) fn schema_of(columns: &Columns) -> SchemaRef {
    let fields = columns.iter().map(|(name, values)| Field::new(*name, values.data_type().clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

pub(super) fn batch_of(columns: Columns) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(schema_of(&columns), columns.into_iter().map(|(_, values)| values).collect())?)
}

pub(super) fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringViewArray>())
}
