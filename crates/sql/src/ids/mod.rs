//! AMS's UUIDs in SQL. They are bytes, and behave as hex wherever they meet text.

mod comparisons;
mod functions;

pub(crate) use comparisons::Comparisons;
use datafusion::arrow::datatypes::DataType;
pub(crate) use functions::Kind;

pub(crate) fn is_binary(kind: &DataType) -> bool {
    matches!(kind, DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_))
}

fn is_text(kind: &DataType) -> bool {
    matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}
