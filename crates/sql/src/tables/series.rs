//! The tables that hold series.

use std::sync::Arc;

use ams::Served;
use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use series::{Step, Treatment};
use store::Level;

use super::columns::{self, Column, Content, Figure, Label};
use super::pruning::{Condition, Wanted};
use super::scan::SeriesScan;
use crate::source::Source;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Points,
    /// Runs of a series' points, each as one row. Only the planner reads it.
    Summaries,
    Minutes,
    TransientMinutes,
    Rollups(Level),
}

#[derive(Debug, Clone)]
pub(crate) struct SeriesTable {
    pub kind: Kind,
    pub source: Arc<Source>,
}

impl Kind {
    pub(super) fn columns(self) -> Vec<Column> {
        let label = |name, label| (name, Content::Label(label));
        let figure = |name, figure| (name, Content::Figure(figure));
        let plain = [
            label("cluster", Label::Cluster),
            label("app", Label::App),
            label("metric", Label::Metric),
            label("instance", Label::Instance),
            label("host", Label::Host),
            figure("time", Figure::Time),
        ];
        let (uuid, time, points) =
            (label("uuid", Label::Uuid), figure("server_time", Figure::ServerTime), figure("metrics", Figure::Points));
        let [name, app, instance, host] = [
            label("metric_name", Label::Metric),
            label("app_id", Label::App),
            label("instance_id", Label::InstanceOrNull),
            label("hostname", Label::Host),
        ];
        let (sum, count) = (figure("metric_sum", Figure::Sum), figure("metric_count", Figure::Count));
        let (max, min) = (figure("metric_max", Figure::Max), figure("metric_min", Figure::Min));
        let total = figure("metric_sum", Figure::Total);
        match self {
            Self::Points => [&plain[..], &[figure("value", Figure::Value)]].concat(),
            Self::Summaries => [&plain[..], &[figure("last_time", Figure::LastTime), sum, count, max, min]].concat(),
            Self::Minutes => vec![uuid, time, sum, count, max, min, points, name, app, instance, host],
            Self::TransientMinutes => {
                vec![name, host, time, app, instance, label("units", Label::Units), sum, count, max, min, points]
            }
            Self::Rollups(Level { is_cluster: false, .. }) => {
                vec![uuid, time, sum, count, max, min, name, app, instance, host]
            }
            Self::Rollups(Level { step: Step::Slice, .. }) => {
                vec![uuid, time, total, figure("hosts_count", Figure::Count), max, min, name, app, instance]
            }
            Self::Rollups(_) => {
                vec![uuid, time, total, figure("metric_count", Figure::MeanHosts), max, min, name, app, instance]
            }
        }
    }

    /// Where its rows come from.
    pub(super) fn level(self) -> Level {
        if let Self::Rollups(level) = self { level } else { Level::host(Step::Raw) }
    }

    pub(super) fn holds(self, Served { metadata, origin, .. }: &Served) -> bool {
        let is_transient = metadata.details.treatment == Treatment::Transient;
        match self {
            Self::Rollups(Level { is_cluster: true, .. }) => !is_transient && !metadata.details.skips_aggregation,
            Self::Points | Self::Summaries => origin.is_none(),
            _ => origin.is_none() && is_transient == (self == Self::TransientMinutes),
        }
    }
}

#[async_trait]
impl TableProvider for SeriesTable {
    fn schema(&self) -> SchemaRef {
        columns::schema(&self.kind.columns())
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Condition::of(filter, self.kind) {
            Some(Condition::Series) => TableProviderFilterPushDown::Inexact,
            Some(_) => TableProviderFilterPushDown::Exact,
            None => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all = self.kind.columns();
        let columns =
            projection.map_or_else(|| all.clone(), |indices| indices.iter().map(|index| all[*index]).collect());
        let wanted = Wanted::new(self, session, filters)?;
        Ok(Arc::new(SeriesScan::open(self.clone(), columns, wanted, session.config().target_partitions()).await?))
    }
}
