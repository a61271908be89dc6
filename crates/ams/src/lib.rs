//! The wire format and query rules of the Ambari Metrics System (AMS). No I/O.

mod post;
mod query;
mod reply;

pub use post::{Post, Rejection, read_post, write_post};
pub use query::{MetadataFilter, PointsQuery};
pub use reply::{Failure, metadata_reply, post_reply, series_reply};

/// The path under which the API lives.
pub const BASE_PATH: &str = "/ws/v1/timeline";
