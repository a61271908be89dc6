//! The wire format and query rules of the Ambari Metrics System (AMS). No I/O.

mod containers;
mod json;
mod listings;
mod lookup;
mod parameters;
mod post;
mod query;
mod reply;
mod rules;
mod site;

pub use containers::read_containers;
pub use json::parse_json;
pub use listings::{Served, hosts_reply, instances_reply, metadata_reply, served_metrics, summary_reply, uuid_reply};
pub use lookup::LIVE_HOSTS;
pub use parameters::Parameters;
pub use post::{FIRST_TIME_IN_MS, Post, Rejection, Rejections, read_post, write_post};
pub use query::{Kept, Plan, Query, stamp_offset_ms};
pub use reply::{Failure, post_reply};
pub use rules::Rules;
pub use site::AmsConfig;

/// The path under which the API lives.
pub const BASE_PATH: &str = "/ws/v1/timeline";
