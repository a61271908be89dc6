//! Says who has read what, and who was refused, in one line of JSON for each request.

use std::io::Write;
use std::net::IpAddr;
use std::sync::Mutex;

use axum::http::{Method, Uri};
use axum::response::Response;
use chrono::{SecondsFormat, Utc};
use history::mask;
use percent_encoding::percent_decode_str;
use serde_json::json;
use service::auth::Caller;

use super::sign_in::SignInLink;

/// A stranger must not be able to push the records of others out of the log quickly.
const MAX_TEXT_LEN: usize = 2000;

pub struct AccessLog(Mutex<Box<dyn Write + Send>>);

/// A handler adds this to its reply if the body of the request says what was read, as a query's does.
#[derive(Clone)]
pub(crate) struct Subject(pub String);

/// What is known of a request before it runs.
pub(super) struct Entry {
    pub peer: IpAddr,
    pub method: Method,
    pub uri: Uri,
}

impl AccessLog {
    pub fn new(out: impl Write + Send + 'static) -> Self {
        Self(Mutex::new(Box::new(out)))
    }

    pub(super) fn add(&self, Entry { peer, method, uri }: &Entry, caller: Option<&Caller>, reply: &Response) {
        if uri.path().starts_with("/assets/") {
            return;
        }
        // The query of a sign-in through a provider has a code that is as good as a password.
        let address = if uri.path().starts_with("/-/") { uri.path().into() } else { SignInLink::parse(uri).target };
        let mut line = json!({
            "time": Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true),
            "from": peer.to_canonical(),
            "caller": caller.map(|caller| &caller.label),
            "method": method.as_str(),
            "address": masked(&percent_decode_str(&address.replace('+', " ")).decode_utf8_lossy()),
            "status": reply.status().as_u16(),
        });
        if let Some(Subject(text)) = reply.extensions().get() {
            line["query"] = masked(text).into();
        }
        if let Ok(mut out) = self.0.lock() {
            out.write_all(format!("{line}\n").as_bytes()).ok();
        }
    }
}

fn masked(text: &str) -> String {
    let masked = mask(text);
    masked[..masked.floor_char_boundary(MAX_TEXT_LEN)].to_owned()
}
