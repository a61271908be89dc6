//! The Arrow types that stand for ids, text and times.

use datafusion::arrow::datatypes::DataType;

/// The time zone of every timestamp.
pub(crate) const UTC: &str = "+00:00";

pub(crate) fn is_binary(kind: &DataType) -> bool {
    matches!(kind, DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_))
}

pub(crate) fn is_text(kind: &DataType) -> bool {
    matches!(kind, DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View)
}
