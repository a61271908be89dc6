//! What the columns of the tables of series can hold, and their Arrow types.

use std::sync::Arc;

use ams::Served;
use datafusion::arrow::array::{ArrayRef, BinaryBuilder, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use series::{HostUuid, Name};

use crate::types::UTC;

/// A column's name in lower case, and what the column holds.
pub(super) type Column = (&'static str, Content);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Label(Label),
    Measure(Measure),
}

/// A value that is the same in all rows of a series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Label {
    Cluster,
    App,
    Metric,
    Instance,
    /// The instance, or null if it is empty, because Phoenix stores empty text as null.
    InstanceOrNull,
    Units,
    Host,
    Uuid,
}

/// A value that differs from row to row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Measure {
    Time,
    /// The row's time as a number of Unix milliseconds, as AMS has it.
    ServerTime,
    /// The time of the row's last point.
    LastTime,
    Value,
    Sum,
    /// The number of points, or for a cluster's slice the number of hosts.
    Count,
    /// A cluster's sum over hosts, averaged over its slices.
    Total,
    /// The mean number of hosts in a slice. It is not rounded, so that `Total` divided by it is the mean value.
    MeanHosts,
    Max,
    Min,
    /// The row's points, as a JSON object from times to values.
    Points,
}

/// The metric and the host of a series, which give its labels. A cluster's series has no host, and pruning also makes
/// keys for a metric or a host alone.
#[derive(Clone, Copy)]
pub(super) struct SeriesKey<'a> {
    pub metric: Option<&'a Served>,
    pub host: Option<(&'a Name, HostUuid)>,
}

pub(super) fn schema(columns: &[Column]) -> SchemaRef {
    let field = |&(name, content): &Column| {
        let kind = match content {
            Content::Label(Label::Uuid) => DataType::Binary,
            Content::Label(_) => DataType::Utf8View,
            Content::Measure(Measure::Points) => DataType::Utf8,
            Content::Measure(Measure::Time | Measure::LastTime) => {
                DataType::Timestamp(TimeUnit::Millisecond, Some(UTC.into()))
            }
            Content::Measure(Measure::ServerTime | Measure::Count) => DataType::Int64,
            Content::Measure(_) => DataType::Float64,
        };
        Field::new(name, kind, matches!(content, Content::Label(Label::InstanceOrNull | Label::Units)))
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

impl Label {
    /// Returns this label's value for each of `keys`.
    pub fn values(self, keys: &[SeriesKey], cluster: &str) -> ArrayRef {
        if self != Self::Uuid {
            return Arc::new(keys.iter().map(|key| self.text(key, cluster)).collect::<StringViewArray>());
        }
        let mut ids = BinaryBuilder::new();
        let mut id = Vec::new();
        for SeriesKey { metric, host } in keys {
            id.clear();
            id.extend(metric.iter().flat_map(|served| served.metadata.uuid.0));
            id.extend(host.iter().flat_map(|(_, uuid)| uuid.0));
            ids.append_value(&id);
        }
        Arc::new(ids.finish())
    }

    fn text<'a>(self, SeriesKey { metric, host }: &SeriesKey<'a>, cluster: &'a str) -> Option<&'a str> {
        Some(match self {
            Self::Cluster => cluster,
            Self::App => &(*metric)?.metric.app,
            Self::Metric => &(*metric)?.metric.name,
            Self::Instance => &(*metric)?.metric.instance,
            Self::InstanceOrNull => Some(&(*metric)?.metric.instance).filter(|instance| !instance.is_empty())?,
            Self::Units => (*metric)?.metadata.details.units.as_ref()?,
            Self::Host => (*host)?.0,
            Self::Uuid => return None,
        })
    }
}
