//! Reads series as PromQL sees them: the labelled ones, and AMS's under the labels `app`, `host` and `instance_id`.
//!
//! A selection comes as parts that stream their series, so its memory does not grow with their number.

mod ams;
mod labelled;
mod reader;
mod stream;

pub(crate) use labelled::samples_for_peer;
pub use reader::SampleReader;
pub use stream::SamplePart;
