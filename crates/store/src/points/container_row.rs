//! The columns of the table `containers`.

use std::sync::Arc;

use archive::layout::metrics::CONTAINERS;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_schema::ArrowError;
use delta::records::{Record, number, text, text_column};
use series::Container;

/// A container's report as a row. The wrapper is needed because both the trait and the report are other crates'.
pub(crate) struct ContainerRow(pub Container);

impl ContainerRow {
    pub fn into_reports(rows: Vec<Self>) -> Vec<Container> {
        rows.into_iter().map(|row| row.0).collect()
    }
}

impl Record for ContainerRow {
    const TABLE: &'static str = CONTAINERS;

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        let reports = || rows.iter().map(|row| &row.0);
        let number_column = |value_of: &dyn Fn(&Container) -> Option<i64>| -> ArrayRef {
            Arc::new(reports().map(value_of).collect::<Int64Array>())
        };
        let mut columns = vec![
            ("container", text_column(reports().map(|report| Some(&report.id))), false),
            ("application", text_column(reports().map(|report| Some(&report.application))), false),
            ("host", text_column(reports().map(|report| report.host.as_ref())), true),
            ("received_ms", number_column(&|report| Some(report.received_ms)), false),
        ];
        for (index, (_, name)) in Container::FIGURES.iter().enumerate() {
            columns.push((*name, number_column(&|report| report.figures[index]), true));
        }
        RecordBatch::try_from_iter_with_nullable(columns)
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        Some(Self(Container {
            id: text(batch, "container", row)?,
            application: text(batch, "application", row)?,
            host: text(batch, "host", row),
            received_ms: number(batch, "received_ms", row)?,
            figures: Container::FIGURES.map(|(_, column)| number(batch, column, row)),
        }))
    }
}
