//! Offers a table of series to DataFusion.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::pruning::{FilterScope, ScanTargets};
use super::scan::SeriesScan;
use super::table::SeriesTable;

#[async_trait]
impl TableProvider for SeriesTable {
    fn schema(&self) -> SchemaRef {
        self.kind.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match FilterScope::of(filter, self.kind) {
            Some(FilterScope::Series) => TableProviderFilterPushDown::Inexact,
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
        let targets = ScanTargets::new(self, session, filters)?;
        Ok(Arc::new(SeriesScan::open(self.clone(), columns, targets, session.config().target_partitions()).await?))
    }
}
