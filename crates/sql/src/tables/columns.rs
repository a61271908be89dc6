//! The columns of the series tables.

use std::sync::Arc;

use ams::Served;
use datafusion::arrow::array::{ArrayRef, BinaryBuilder, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use series::{HostUuid, Name};

use super::UTC;

/// Its name, in lower case, and what it holds.
pub(super) type Column = (&'static str, Content);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Label(Label),
    Figure(Figure),
}

/// The same in all rows of a series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Label {
    Cluster,
    App,
    Metric,
    Instance,
    /// Phoenix has no empty text.
    InstanceOrNull,
    Units,
    Host,
    Uuid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Figure {
    Time,
    /// In Unix milliseconds.
    ServerTime,
    LastTime,
    Value,
    Sum,
    Count,
    /// A cluster's sum over hosts, averaged over its slices.
    Total,
    /// Unrounded, so that the total divided by it is the mean.
    MeanHosts,
    Max,
    Min,
    /// Times and values as JSON.
    Points,
}

/// What the labels of one series are made of.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub metric: Option<&'a Served>,
    pub host: Option<(&'a Name, HostUuid)>,
}

pub(super) fn schema(columns: &[Column]) -> SchemaRef {
    let field = |&(name, content): &Column| {
        let kind = match content {
            Content::Label(Label::Uuid) => DataType::Binary,
            Content::Label(_) => DataType::Utf8View,
            Content::Figure(Figure::Points) => DataType::Utf8,
            Content::Figure(Figure::Time | Figure::LastTime) => {
                DataType::Timestamp(TimeUnit::Millisecond, Some(UTC.into()))
            }
            Content::Figure(Figure::ServerTime | Figure::Count) => DataType::Int64,
            Content::Figure(_) => DataType::Float64,
        };
        Field::new(name, kind, matches!(content, Content::Label(Label::InstanceOrNull | Label::Units)))
    };
    Arc::new(Schema::new(columns.iter().map(field).collect::<Vec<_>>()))
}

impl Label {
    /// A value for each key.
    pub fn values(self, keys: &[Key], cluster: &str) -> ArrayRef {
        if self != Self::Uuid {
            return Arc::new(keys.iter().map(|key| self.text(key, cluster)).collect::<StringViewArray>());
        }
        let (mut ids, mut id) = (BinaryBuilder::new(), Vec::new());
        for Key { metric, host } in keys {
            id.clear();
            id.extend(metric.iter().flat_map(|served| served.metadata.uuid.0));
            id.extend(host.iter().flat_map(|(_, uuid)| uuid.0));
            ids.append_value(&id);
        }
        Arc::new(ids.finish())
    }

    fn text<'a>(self, Key { metric, host }: &Key<'a>, cluster: &'a str) -> Option<&'a str> {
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
