//! Reads the cookies of a request, and builds the header that sets one.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use cookie::{Cookie, SameSite};

use crate::server::base_path;

/// Returns the values of the request's cookies that are called `name`, without any quotes around them.
pub(super) fn values(headers: &HeaderMap, name: &str) -> Vec<String> {
    // Other servers of the host set cookies too, and those need not be ASCII.
    let lines: Vec<_> = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes())).collect();
    let cookies = lines.iter().flat_map(|line| Cookie::split_parse(&**line)).flatten();
    cookies.filter(|cookie| cookie.name() == name).map(|cookie| cookie.value_trimmed().to_owned()).collect()
}

/// Returns a `Set-Cookie` header for a cookie that no script can read. A `lifetime` of zero deletes the cookie.
pub(super) fn header(name: &str, value: &str, lifetime: Duration, has_tls: bool) -> String {
    let max_age = lifetime.try_into().unwrap_or(cookie::time::Duration::MAX);
    let cookie = Cookie::build((name, value)).http_only(true).same_site(SameSite::Lax).secure(has_tls);
    cookie.path(if base_path().is_empty() { "/" } else { base_path() }).max_age(max_age).to_string()
}
