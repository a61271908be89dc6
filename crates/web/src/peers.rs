//! Requests between the collectors of one archive.

pub use ::control::peer::HttpLink;
use ::control::peer::PEER_PATH;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;

use crate::bodies::MAX_BODY_LEN;
use crate::routes::Routes;
use crate::timeline::Shared;

pub(crate) fn routes() -> Routes {
    let answer = async |site: Shared, request: Bytes| site.collector.store.answer_peer(&request).await;
    vec![(PEER_PATH.into(), post(answer).layer(DefaultBodyLimit::max(MAX_BODY_LEN)))]
}
