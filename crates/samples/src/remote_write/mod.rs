//! Prometheus's remote write protocol, in its versions 1.0 and 2.0. A request is one compressed protobuf message.
//!
//! Most of a request is labels that the receiver has seen before. So the reader does not decode them. It hands them
//! over as bytes, which the receiver looks up, and only those of a new series go through [`parse_labels`].

mod fields;
mod reader;
mod request;
mod writer;

#[cfg(test)]
mod tests;

pub use reader::{Entry, Message, Metadata, RawSeries, parse_labels};
pub use request::{Compression, InvalidRequest, Version, WriteRequest};
pub use writer::Writer;

/// Where howdah takes these requests.
pub const WRITE_PATH: &str = "/prometheus/api/v1/write";
