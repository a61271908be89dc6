//! The prefix below which a proxy shows this server, such as `/howdah`.
//!
//! It is kept for the whole process, which has only one port with pages, so that any code can write a link.

use std::sync::OnceLock;

use axum::http::Uri;

static BASE_PATH: OnceLock<String> = OnceLock::new();

/// `path` must begin with a slash, and end without one.
pub fn set_base_path(path: &str) {
    BASE_PATH.set(path.to_owned()).ok();
}

/// It is empty if there is no prefix.
pub(crate) fn base_path() -> &'static str {
    BASE_PATH.get().map_or("", String::as_str)
}

/// Returns `uri` without the prefix `base`, if it has that. Some proxies remove it themselves, and sinks never send it.
pub(super) fn strip(uri: &Uri, base: &str) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix(base).filter(|_| !base.is_empty())?;
    match rest.chars().next() {
        Some('/') => rest.parse().ok(),
        None | Some('?') => format!("/{rest}").parse().ok(),
        Some(_) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_segment_is_taken_for_the_prefix() {
        for (path, expected) in [
            ("/a/b", Some("/")),
            ("/a/b?q=1", Some("/?q=1")),
            ("/a/b/a/b?q", Some("/a/b?q")),
            ("/a/bc", None),
            ("/c", None),
        ] {
            assert_eq!(strip(&path.parse().unwrap(), "/a/b").map(|uri| uri.to_string()).as_deref(), expected);
        }
    }
}
