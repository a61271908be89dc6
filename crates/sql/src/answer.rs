//! A query's rows as plain values.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, UInt64Type};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::resources_err;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::ids::is_binary;

/// All rows of a query. Ids are upper-case hex, and times are RFC 3339 in UTC.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    /// No two are the same.
    pub columns: Vec<String>,
    /// Each has a value for each column.
    pub rows: Vec<Vec<Value>>,
    /// For the user, beside the rows.
    pub notices: Vec<String>,
    /// Parquet files that were opened.
    pub files_read: usize,
    /// Rows of those that were decoded.
    pub rows_read: usize,
    /// When points last reached the archive, in Unix milliseconds.
    pub last_upload_ms: Option<i64>,
}

impl Answer {
    pub(crate) fn of_texts<const N: usize>(columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Self {
        let rows = rows.map(|row| row.map(Value::from).into()).collect();
        Self { columns: columns.map(str::to_owned).into(), rows, ..Self::default() }
    }

    pub(crate) async fn collect(
        columns: Vec<String>,
        mut batches: SendableRecordBatchStream,
        max_size: usize,
    ) -> Result<Self> {
        let (mut rows, mut size) = (Vec::new(), 0);
        while let Some(batch) = batches.try_next().await? {
            let first = rows.len();
            rows.resize_with(first + batch.num_rows(), || Vec::with_capacity(columns.len()));
            for column in batch.columns() {
                for (row, value) in rows[first..].iter_mut().zip(values(column)?) {
                    // Each is held as a value, and then as text on its way out.
                    size += 2 * (size_of::<Value>() + value.as_str().map_or(0, str::len));
                    row.push(value);
                }
                if size > max_size {
                    return resources_err!("the answer is too large");
                }
            }
        }
        Ok(Self { columns, rows, ..Self::default() })
    }
}

fn values(column: &dyn Array) -> Result<Vec<Value>> {
    let double = |value: f64| Number::from_f64(value).map_or_else(|| value.to_string().into(), Value::Number);
    Ok(match column.data_type() {
        DataType::Boolean => column.as_boolean().iter().map(Value::from).collect(),
        DataType::UInt64 => column.as_primitive::<UInt64Type>().iter().map(Value::from).collect(),
        kind if kind.is_integer() => {
            cast(column, &DataType::Int64)?.as_primitive::<Int64Type>().iter().map(Value::from).collect()
        }
        kind if kind.is_numeric() => cast(column, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .iter()
            .map(|value| value.map(double).into())
            .collect(),
        kind if is_binary(kind) => cast(column, &DataType::Binary)?
            .as_binary::<i32>()
            .iter()
            .map(|id| id.map(hex::encode_upper).into())
            .collect(),
        _ => {
            let (formatter, nulls) = (ArrayFormatter::try_new(column, &FormatOptions::new())?, column.logical_nulls());
            let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            let text = |row| Ok(is_valid(row).then(|| formatter.value(row).try_to_string()).transpose()?.into());
            (0..column.len()).map(text).collect::<Result<_>>()?
        }
    })
}
