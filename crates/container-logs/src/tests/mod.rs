//! Helpers that the tests of this crate share.

mod formats;
mod search;
mod writers;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use futures::executor::block_on;

use crate::{ApplicationId, ContainerId, ContainerLog, Error, Listing, NodeFile};

fn application(number: u32) -> ApplicationId {
    format!("application_1700000000000_{number}").parse().unwrap()
}

fn container(application: u32, number: u32) -> ContainerId {
    format!("container_1700000000000_{application}_01_{number}").parse().unwrap()
}

fn testdata() -> &'static Path {
    Path::new("testdata")
}

fn list(file: &[u8], container: Option<ContainerId>) -> Listing {
    let file = NodeFile { key: "host_8041".into(), source: Arc::new(Bytes::copy_from_slice(file)) };
    block_on(file.list(container))
}

/// Returns the text up to the first error, and that error.
async fn read(log: &ContainerLog) -> (Vec<u8>, Option<Error>) {
    let mut text = Vec::new();
    let mut pieces = Box::pin(log.read());
    while let Some(piece) = pieces.next().await {
        match piece {
            Ok(bytes) => text.extend_from_slice(&bytes),
            Err(error) => return (text, Some(error)),
        }
    }
    (text, None)
}
