//! The names of the tables, and the answers to `!tables` and `!describe`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use series::Step;
use store::Level;

use super::containers;
use super::history::{HistoryTable, Subject};
use super::metadata::{MetadataKind, MetadataTable};
use super::series::{SeriesKind, SeriesTable};
use crate::answer::Answer;
use crate::context::QueryContext;
use crate::error::Error;

#[derive(Clone, Copy)]
enum Table {
    Series(SeriesKind),
    Metadata(MetadataKind),
    Containers,
    History(Subject),
}

/// Each table's name and description. The tables that AMS has in Phoenix are named in upper case, as they are there.
const TABLES: [(&str, Table, &str); 19] = [
    ("points", Table::Series(SeriesKind::Points), "every point, once"),
    ("applications", Table::History(Subject::Applications), "each application of Spark, Tez or YARN"),
    ("jobs", Table::History(Subject::Jobs), "each Spark job"),
    ("stages", Table::History(Subject::Stages), "each attempt of a stage"),
    ("tasks", Table::History(Subject::Tasks), "each attempt of a task"),
    ("executors", Table::History(Subject::Executors), "each executor, and the driver"),
    ("METRIC_RECORD_UUID", Table::Series(SeriesKind::Minutes), "a host's points in each clock minute"),
    ("METRIC_RECORD_MINUTE_UUID", rollups(Level::host(Step::FiveMinutes)), "a host's 5 minutes"),
    ("METRIC_RECORD_HOURLY_UUID", rollups(Level::host(Step::Hour)), "a host's hours"),
    ("METRIC_RECORD_DAILY_UUID", rollups(Level::host(Step::Day)), "a host's days"),
    ("METRIC_AGGREGATE_UUID", rollups(Level::cluster(Step::Slice)), "the cluster's 30 s slices"),
    ("METRIC_AGGREGATE_MINUTE_UUID", rollups(Level::cluster(Step::FiveMinutes)), "the cluster's 5 minutes"),
    ("METRIC_AGGREGATE_HOURLY_UUID", rollups(Level::cluster(Step::Hour)), "the cluster's hours"),
    ("METRIC_AGGREGATE_DAILY_UUID", rollups(Level::cluster(Step::Day)), "the cluster's days"),
    ("METRIC_TRANSIENT", Table::Series(SeriesKind::TransientMinutes), "the minutes of metrics that are not rolled up"),
    ("METRICS_METADATA_UUID", Table::Metadata(MetadataKind::Metrics), "each metric and its id"),
    ("HOSTED_APPS_METADATA_UUID", Table::Metadata(MetadataKind::Hosts), "each host, its id and its apps"),
    ("INSTANCE_HOST_METADATA", Table::Metadata(MetadataKind::Instances), "the hosts of each instance"),
    ("CONTAINER_METRICS", Table::Containers, "the last report of each YARN container"),
];

const fn rollups(level: Level) -> Table {
    Table::Series(SeriesKind::Rollups(level))
}

/// Makes every table known to `session`. Nothing is read until a query scans one.
pub(crate) fn register(session: &SessionContext, context: &Arc<QueryContext>) -> Result<()> {
    for (name, table, _) in TABLES {
        let provider: Arc<dyn TableProvider> = match table {
            Table::Series(kind) => Arc::new(SeriesTable { kind, context: context.clone() }),
            Table::Metadata(kind) => Arc::new(MetadataTable { kind, context: context.clone() }),
            Table::Containers => Arc::new(containers::table(context)?),
            Table::History(subject) => Arc::new(HistoryTable { subject, context: context.clone() }),
        };
        session.register_table(name, provider)?;
    }
    Ok(())
}

/// Answers `!tables`.
pub(crate) fn list() -> Answer {
    Answer::from_texts(
        ["TABLE_NAME", "HOLDS"],
        TABLES.iter().map(|(name, _, holds)| [name, holds].map(ToString::to_string)),
    )
}

/// Answers `!describe`.
pub(crate) fn describe(name: &str) -> Result<Answer, Error> {
    let table = TABLES.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
    let (_, table, _) = table.ok_or_else(|| Error::Query(format!("there is no table {name}; !tables lists them")))?;
    let schema = table.schema();
    let columns = schema.fields().iter().map(|field| {
        let kind = match field.data_type() {
            DataType::Binary => "BINARY",
            DataType::Boolean => "BOOLEAN",
            DataType::Float64 => "DOUBLE",
            DataType::Int64 => "BIGINT",
            DataType::Timestamp(..) => "TIMESTAMP",
            _ => "VARCHAR",
        };
        [column_heading(field.name()), kind.to_owned()]
    });
    Ok(Answer::from_texts(["COLUMN_NAME", "TYPE_NAME"], columns))
}

/// Returns the heading for `column`, which is in upper case if it is a column of one of AMS's tables.
///
/// The name alone decides this, so no other table may have a column of the same name as one of those.
pub(crate) fn column_heading(column: &str) -> String {
    let mut ams_tables = TABLES.iter().filter(|(name, ..)| name.starts_with(char::is_uppercase));
    let is_ams_column = ams_tables.any(|(_, table, _)| table.schema().column_with_name(column).is_some());
    if is_ams_column { column.to_uppercase() } else { column.to_owned() }
}

impl Table {
    fn schema(self) -> SchemaRef {
        match self {
            Self::Series(kind) => kind.schema(),
            Self::Metadata(kind) => kind.schema(),
            Self::Containers => containers::schema(),
            Self::History(subject) => subject.schema(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_columns_of_each_table_are_spelt_in_the_case_of_its_name() {
        for (table, ..) in TABLES {
            for row in describe(&table.to_lowercase()).unwrap().rows {
                let column = row[0].as_str().unwrap();
                assert_eq!(
                    column.starts_with(char::is_uppercase),
                    table.starts_with(char::is_uppercase),
                    "{table}.{column}"
                );
            }
        }
    }
}
