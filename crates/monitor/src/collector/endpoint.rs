//! The addresses of a collector's routes.

use url::Url;

/// Returns the address of `path` on `collector`.
pub(super) fn endpoint(collector: &Url, path: &str) -> Url {
    let mut url = collector.clone();
    url.set_path(path);
    url
}

/// Returns the address of `path` within AMS's API on `collector`.
pub(super) fn ams_endpoint(collector: &Url, path: &str) -> Url {
    endpoint(collector, &format!("{}{path}", ams::BASE_PATH))
}
