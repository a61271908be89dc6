//! Reading and writing cookies.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;

/// Returns the values of the request's cookies that are called `name`, without any quotes around them.
pub(crate) fn values(headers: &HeaderMap, name: &str) -> Vec<String> {
    // Other servers of the host set cookies too, and those need not be ASCII.
    let lines: Vec<_> = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    let pairs = lines.iter().flat_map(|line| line.split(';')).filter_map(|cookie| cookie.trim().split_once('='));
    pairs.filter(|(found, _)| *found == name).map(|(_, value)| value.trim_matches('"').to_owned()).collect()
}

/// Returns a `Set-Cookie` header for a cookie that no script can read. A `lifetime` of zero deletes the cookie.
pub(super) fn header(name: &str, value: &str, lifetime: Duration, has_tls: bool) -> String {
    let secure = if has_tls { "; Secure" } else { "" };
    format!("{name}={value}; HttpOnly; SameSite=Lax{secure}; Path=/; Max-Age={}", lifetime.as_secs())
}
