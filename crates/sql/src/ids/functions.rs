//! The functions that make, cut and print ids.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, Int32Array, StringArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{exec_datafusion_err, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use series::{HasUuid, Metric, MetricUuid, Name};

use super::{is_binary, is_text};
use crate::source::Source;

const METRIC_LEN: usize = 16;
const HOST_LEN: usize = 4;
const SERIES_LEN: usize = METRIC_LEN + HOST_LEN;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    MetricUuid,
    HostUuid,
    GetByte,
    Hex,
    Unhex,
}

#[derive(Debug)]
struct Function {
    kind: Kind,
    signature: Signature,
    source: Arc<Source>,
    metric_uuids: OnceLock<HashMap<Metric, MetricUuid>>,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::MetricUuid, Self::HostUuid, Self::GetByte, Self::Hex, Self::Unhex];

    pub fn function(self, source: &Arc<Source>) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Function { kind: self, signature, source: source.clone(), metric_uuids: OnceLock::new() }.into()
    }

    pub fn name(self) -> &'static str {
        self.usage().split('(').next().unwrap_or_default()
    }

    fn usage(self) -> &'static str {
        match self {
            Self::MetricUuid => "metric_uuid(id), metric_uuid(metric, app) or metric_uuid(metric, app, instance)",
            Self::HostUuid => "host_uuid(id) or host_uuid(host)",
            Self::GetByte => "get_byte(id, offset)",
            Self::Hex => "hex(id)",
            Self::Unhex => "unhex(text)",
        }
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kind.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let is_name = |kind: &DataType| is_text(kind) || kind.is_null();
        let is_id = |kind: &DataType| is_name(kind) || is_binary(kind);
        match (self.kind, arguments) {
            (Kind::MetricUuid | Kind::HostUuid | Kind::Unhex, [id]) if is_id(id) => Ok(DataType::Binary),
            (Kind::MetricUuid, [_, _] | [_, _, _]) if arguments.iter().all(is_name) => Ok(DataType::Binary),
            (Kind::GetByte, [id, offset]) if is_id(id) && (offset.is_integer() || offset.is_null()) => {
                Ok(DataType::Int32)
            }
            (Kind::Hex, [id]) if is_binary(id) || id.is_null() => Ok(DataType::Utf8),
            _ => plan_err!("write {}", self.kind.usage()),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arguments =
            call.args.into_iter().map(|value| value.into_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        let first = &arguments[0];
        let values: ArrayRef = match self.kind {
            Kind::MetricUuid if arguments.len() > 1 => Arc::new(self.of_metrics(&arguments)?),
            Kind::MetricUuid => Arc::new(cut(&ids(first)?, METRIC_LEN, |id| &id[..METRIC_LEN], "metric")?),
            Kind::HostUuid if is_text(first.data_type()) => {
                Arc::new(texts(first)?.iter().map(|host| self.of_host(host?)).collect::<BinaryArray>())
            }
            Kind::HostUuid => Arc::new(cut(&ids(first)?, HOST_LEN, |id| &id[id.len() - HOST_LEN..], "host")?),
            Kind::GetByte => {
                let (ids, offsets) = (ids(first)?, cast(&arguments[1], &DataType::Int64)?);
                let bytes =
                    ids.iter().zip(offsets.as_primitive::<Int64Type>()).map(|(id, offset)| byte_at(id?, offset?));
                Arc::new(bytes.collect::<Int32Array>())
            }
            Kind::Hex => Arc::new(ids(first)?.iter().map(|id| id.map(hex::encode_upper)).collect::<StringArray>()),
            Kind::Unhex => Arc::new(ids(first)?),
        };
        Ok(values.into())
    }
}

impl Function {
    /// A name that the cluster has never seen gets the id that AMS would give it.
    fn of_metrics(&self, arguments: &[ArrayRef]) -> Result<BinaryArray> {
        let known = self.metric_uuids.get_or_init(|| {
            self.source.metrics.iter().map(|served| (served.metric.clone(), served.metadata.uuid)).collect()
        });
        let columns = arguments.iter().map(texts).collect::<Result<Vec<_>>>()?;
        let id = |row| {
            let text = |column: usize| {
                columns.get(column).filter(|column| column.is_valid(row)).map(|column| Name::from(column.value(row)))
            };
            let metric = Metric { name: text(0)?, app: text(1)?, instance: text(2).unwrap_or_default() };
            known.get(&metric).copied().or_else(|| metric.uuid_choices().next()).map(|uuid| uuid.0)
        };
        Ok((0..arguments[0].len()).map(id).collect())
    }

    fn of_host(&self, text: &str) -> Option<[u8; HOST_LEN]> {
        let of_series = || from_hex(text).ok().filter(|id| id.len() == SERIES_LEN)?.last_chunk().copied();
        let by_name = || Name::from(text).uuid_choices().next().map(|uuid| uuid.0);
        self.source.hosts.get(text).map(|host| host.uuid.0).or_else(of_series).or_else(by_name)
    }
}

/// As in Phoenix: offsets count from 0 and wrap around, and bytes have a sign.
fn byte_at(id: &[u8], offset: i64) -> Option<i32> {
    let index = offset.checked_rem_euclid(i64::try_from(id.len()).ok()?)?;
    Some(id[usize::try_from(index).ok()?].cast_signed().into())
}

fn cut(ids: &BinaryArray, len: usize, part: fn(&[u8]) -> &[u8], owner: &str) -> Result<BinaryArray> {
    let mut parts = BinaryBuilder::with_capacity(ids.len(), ids.len() * len);
    for id in ids {
        if let Some(id) = id.filter(|id| ![len, SERIES_LEN].contains(&id.len())) {
            return exec_err!(
                "{} holds no {owner}'s id, since it has neither {len} nor {SERIES_LEN} bytes",
                hex::encode_upper(id)
            );
        }
        parts.append_option(id.map(part));
    }
    Ok(parts.finish())
}

/// Text is read as hex.
fn ids(column: &ArrayRef) -> Result<BinaryArray> {
    if is_text(column.data_type()) {
        return texts(column)?.iter().map(|text| text.map(from_hex).transpose()).collect();
    }
    Ok(cast(column, &DataType::Binary)?.as_binary().clone())
}

fn from_hex(text: &str) -> Result<Vec<u8>> {
    let digits = text.trim().to_lowercase().replace('-', "");
    hex::decode(digits.trim_start_matches("0x")).map_err(|_| {
        exec_datafusion_err!(
            "'{text:.60}' is not an id in hex; metric_uuid(metric, app) and host_uuid(host) make ids of names"
        )
    })
}

fn texts(column: &ArrayRef) -> Result<StringArray> {
    Ok(cast(column, &DataType::Utf8)?.as_string().clone())
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}
