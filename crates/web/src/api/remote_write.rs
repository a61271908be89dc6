//! Takes samples by Prometheus's remote write.
//!
//! The status tells a sender what to do. Prometheus and vmagent both send again after a 503, and both drop a request
//! after a 400 or a 415. They differ on a 413 and a 429, so those are not used.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use samples::remote_write::{Compression, Version, WRITE_PATH, WriteRequest};
use service::Error;

use super::extract::OwnCollector;
use crate::state::{AppState, Routes};

const UNSUPPORTED: &str = "remote write needs Content-Type: application/x-protobuf, with a message of version 1.0 or 2.0, \
    and Content-Encoding: snappy or zstd";

pub(crate) fn routes() -> Routes {
    vec![(WRITE_PATH.into(), post(write))]
}

async fn write(
    State(state): State<Arc<AppState>>,
    OwnCollector(collector): OwnCollector,
    request: Request,
) -> Response {
    let ingester = &collector.ingester;
    let format = format_of(request.headers());
    let refuse = |status, cause: &dyn std::fmt::Display| {
        ingester.count_refused_post(cause);
        (status, format!("{cause}\n")).into_response()
    };
    let request = match (state.bodies.read(request.into_body()).await, format) {
        (Ok(body), Some((version, compression))) => WriteRequest { version, compression, body },
        (Ok(_), None) => return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, &UNSUPPORTED),
        (Err(error), _) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            return refuse(StatusCode::BAD_REQUEST, &error);
        }
        (Err(error), _) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &error),
    };
    let (status, stored, message) = match ingester.write_samples(request).await {
        Ok(written) => match written.refusal {
            None => (StatusCode::NO_CONTENT, written.samples, String::new()),
            Some(cause) => {
                let message =
                    format!("{} samples are stored and {} refused: {cause}\n", written.samples, written.refused);
                (StatusCode::BAD_REQUEST, written.samples, message)
            }
        },
        Err(Error::BadRequest(cause)) => (StatusCode::BAD_REQUEST, 0, format!("{cause}\n")),
        Err(Error::Forbidden(cause)) => (StatusCode::FORBIDDEN, 0, format!("{cause}\n")),
        Err(cause) => (StatusCode::SERVICE_UNAVAILABLE, 0, format!("{cause}\n")),
    };
    let counts = [
        ("x-prometheus-remote-write-samples-written", stored.to_string()),
        ("x-prometheus-remote-write-histograms-written", 0.to_string()),
        ("x-prometheus-remote-write-exemplars-written", 0.to_string()),
    ];
    (status, counts, message).into_response()
}

/// A browser posts to another site without these headers, and every such post has an `Origin`, which is refused earlier.
/// So a header that is missing can stand for the protocol's default, as it does in Prometheus.
fn format_of(headers: &HeaderMap) -> Option<(Version, Compression)> {
    let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let version = header(CONTENT_TYPE).map_or(Some(Version::One), Version::of_content_type);
    version.zip(header(CONTENT_ENCODING).map_or(Some(Compression::Snappy), Compression::of_content_encoding))
}
