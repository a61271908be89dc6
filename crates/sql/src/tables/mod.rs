//! The tables, by the names that users know.

mod columns;
mod containers;
mod history;
mod listings;
mod pruning;
mod rows;
mod scan;
mod series;

use std::sync::Arc;

use ::series::Step;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use store::Level;

use self::history::{HistoryTable, Subject};
pub(crate) use self::series::{Kind, SeriesTable};
use crate::source::Source;
use crate::{Answer, Error};
use listings::{Listing, ListingTable};

pub(crate) const UTC: &str = "+00:00";

#[derive(Clone, Copy)]
enum Table {
    Series(Kind),
    Listing(Listing),
    Containers,
    History(Subject),
}

const TABLES: [(&str, Table, &str); 19] = [
    ("points", Table::Series(Kind::Points), "every point, once"),
    ("applications", Table::History(Subject::Applications), "each application of Spark, Tez or YARN"),
    ("jobs", Table::History(Subject::Jobs), "each Spark job"),
    ("stages", Table::History(Subject::Stages), "each attempt of a stage"),
    ("tasks", Table::History(Subject::Tasks), "each attempt of a task"),
    ("executors", Table::History(Subject::Executors), "each executor, and the driver"),
    ("METRIC_RECORD_UUID", Table::Series(Kind::Minutes), "a host's points in each clock minute"),
    ("METRIC_RECORD_MINUTE_UUID", rollups(Level::host(Step::FiveMinutes)), "a host's 5 minutes"),
    ("METRIC_RECORD_HOURLY_UUID", rollups(Level::host(Step::Hour)), "a host's hours"),
    ("METRIC_RECORD_DAILY_UUID", rollups(Level::host(Step::Day)), "a host's days"),
    ("METRIC_AGGREGATE_UUID", rollups(Level::cluster(Step::Slice)), "the cluster's 30 s slices"),
    ("METRIC_AGGREGATE_MINUTE_UUID", rollups(Level::cluster(Step::FiveMinutes)), "the cluster's 5 minutes"),
    ("METRIC_AGGREGATE_HOURLY_UUID", rollups(Level::cluster(Step::Hour)), "the cluster's hours"),
    ("METRIC_AGGREGATE_DAILY_UUID", rollups(Level::cluster(Step::Day)), "the cluster's days"),
    ("METRIC_TRANSIENT", Table::Series(Kind::TransientMinutes), "the minutes of metrics that are not rolled up"),
    ("METRICS_METADATA_UUID", Table::Listing(Listing::Metrics), "each metric and its id"),
    ("HOSTED_APPS_METADATA_UUID", Table::Listing(Listing::Hosts), "each host, its id and its apps"),
    ("INSTANCE_HOST_METADATA", Table::Listing(Listing::Instances), "the hosts of each instance"),
    ("CONTAINER_METRICS", Table::Containers, "the last report of each YARN container"),
];

const fn rollups(level: Level) -> Table {
    Table::Series(Kind::Rollups(level))
}

pub(crate) fn register(session: &SessionContext, source: &Arc<Source>) -> Result<()> {
    for (name, table, _) in TABLES {
        let provider: Arc<dyn TableProvider> = match table {
            Table::Series(kind) => Arc::new(SeriesTable { kind, source: source.clone() }),
            Table::Listing(listing) => Arc::new(ListingTable { listing, source: source.clone() }),
            Table::Containers => Arc::new(containers::table(source)?),
            Table::History(subject) => Arc::new(HistoryTable { subject, source: source.clone() }),
        };
        session.register_table(name, provider)?;
    }
    Ok(())
}

pub(crate) fn list() -> Answer {
    Answer::of_texts(
        ["TABLE_NAME", "HOLDS"],
        TABLES.iter().map(|(name, _, holds)| [name, holds].map(ToString::to_string)),
    )
}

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
        [spelling(field.name()), kind.to_owned()]
    });
    Ok(Answer::of_texts(["COLUMN_NAME", "TYPE_NAME"], columns))
}

/// AMS's columns are in upper case. None shares its name with one of another table.
pub(crate) fn spelling(column: &str) -> String {
    let mut of_ams = TABLES.iter().filter(|(name, ..)| name.starts_with(char::is_uppercase));
    let is_of_ams = of_ams.any(|(_, table, _)| table.schema().column_with_name(column).is_some());
    if is_of_ams { column.to_uppercase() } else { column.to_owned() }
}

impl Table {
    fn schema(self) -> SchemaRef {
        match self {
            Self::Series(kind) => columns::schema(&kind.columns()),
            Self::Listing(listing) => listing.schema(),
            Self::Containers => containers::schema(),
            Self::History(subject) => subject.schema(),
        }
    }
}
