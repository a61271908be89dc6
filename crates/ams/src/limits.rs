//! Bounds on names and times that posts and queries share.

/// The most bytes in the name of a metric, an app, an instance or a host.
pub(crate) const MAX_NAME_LEN: usize = 2048;
/// AMS takes any smaller time for one in seconds, and any other for one in milliseconds.
pub const FIRST_TIME_IN_MS: i64 = 9_999_999_999;
