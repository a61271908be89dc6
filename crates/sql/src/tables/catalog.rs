//! The names of the tables, and the answers to `!tables` and `!describe`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use series::Step;
use store::Level;

use super::applications::ApplicationsProvider;
use super::containers::Containers;
use super::metadata::MetadataKind;
use super::metrics::{MetricsProvider, MetricsTable};
use super::samples::{Samples, label_function};
use super::series::SeriesKind;
use crate::answer::Answer;
use crate::context::QueryContext;
use crate::error::Error;
use crate::types::CLUSTER;

#[derive(Clone, Copy)]
enum Table {
    Series(SeriesKind),
    Metadata(MetadataKind),
    Containers,
    Samples,
    Runs(runs::Table),
}

/// Each table's name and description. The tables that AMS has in Phoenix are named in upper case, as they are there.
const TABLES: [(&str, Table, &str); 25] = [
    ("points", Table::Series(SeriesKind::Points), "every point, once"),
    ("samples", Table::Samples, "every sample of a labelled series, from remote write, scrapes and rules"),
    ("applications", Table::Runs(runs::Table::Applications), "each application of Spark, Tez or YARN"),
    ("jobs", Table::Runs(runs::Table::Jobs), "each Spark job"),
    ("stages", Table::Runs(runs::Table::Stages), "each attempt of a stage"),
    ("tasks", Table::Runs(runs::Table::Tasks), "each attempt of a task"),
    ("executors", Table::Runs(runs::Table::Executors), "each executor, and the driver"),
    ("operators", Table::Runs(runs::Table::Operators), "each operator in the plan of a Spark SQL query"),
    ("settings", Table::Runs(runs::Table::Settings), "each setting of a run, with secrets masked"),
    ("host_conditions", Table::Runs(runs::Table::HostConditions), "the load of each host during a run"),
    ("causes", Table::Runs(runs::Table::Causes), "why a run was slower than usual, or why it failed"),
    ("findings", Table::Runs(runs::Table::Findings), "what is wrong with a run that is taken alone"),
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
            Table::Series(table) => Arc::new(MetricsProvider { table, context: context.clone() }),
            Table::Metadata(table) => Arc::new(MetricsProvider { table, context: context.clone() }),
            Table::Containers => Arc::new(MetricsProvider { table: Containers, context: context.clone() }),
            Table::Samples => Arc::new(MetricsProvider { table: Samples, context: context.clone() }),
            Table::Runs(table) => Arc::new(ApplicationsProvider { table, context: context.clone() }),
        };
        session.register_table(name, provider)?;
    }
    session.register_udf(label_function());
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
/// The column of the cluster is howdah's own in every table.
///
/// The name alone decides this, so no other table may have a column of the same name as one of those.
pub(crate) fn column_heading(column: &str) -> String {
    let mut ams_tables = TABLES.iter().filter(|(name, ..)| name.starts_with(char::is_uppercase));
    let is_ams_column = ams_tables.any(|(_, table, _)| table.schema().column_with_name(column).is_some());
    if is_ams_column && column != CLUSTER { column.to_uppercase() } else { column.to_owned() }
}

impl Table {
    fn schema(self) -> SchemaRef {
        match self {
            Self::Series(kind) => kind.schema(),
            Self::Metadata(kind) => kind.schema(),
            Self::Containers => Containers.schema(),
            Self::Samples => Samples.schema(),
            Self::Runs(table) => table.schema(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_has_the_cluster_and_spells_its_other_columns_in_the_case_of_its_name() {
        for (table, ..) in TABLES {
            let rows = describe(&table.to_lowercase()).unwrap().rows;
            let (clusters, others): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row[0] == CLUSTER);
            assert_eq!(clusters, [[CLUSTER, "VARCHAR"]], "{table}");
            for row in others {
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
