//! The replies to other collectors.

use archive::disk::blocking;
use serde::Serialize;

use super::message::{self, News, Refusal, Request};
use crate::reading::Reader;
use crate::{Error, Store};

impl Store {
    /// The reply to what another collector's [`Link`](super::Link) has carried here.
    pub async fn answer_peer(&self, request: &[u8]) -> Vec<u8> {
        match message::decode(request) {
            Err(cause) => refuse(Refusal::Failed(cause)),
            Ok(Request::LookAgain) => reply(self.look_again().await),
            Ok(Request::News { skip }) => {
                let names = self.shared.read_catalog().news(skip);
                reply(Ok(News { names, settled_version: self.shared.read().settled_version }))
            }
            // It takes no turn among this collector's queries, which may be waiting for the caller.
            Ok(Request::Points { filter, version, max_points }) => {
                let shared = self.shared.clone();
                let answer = move || match Reader::unseen(&shared, &filter, version, max_points).transpose() {
                    Some(unseen) => Ok(reply(unseen)),
                    None => Ok(refuse(Refusal::Failed("it has committed points that cannot be read from here".into()))),
                };
                blocking(answer).await.unwrap_or_else(|cause| refuse(Refusal::Failed(cause.to_string())))
            }
            Ok(Request::Containers) => reply(self.shared.unflushed_containers()),
            Ok(Request::Flush) => reply(self.flush().await),
        }
    }
}

fn reply<T: Serialize>(outcome: Result<T, Error>) -> Vec<u8> {
    message::encode(&outcome.map_err(|error| match error {
        Error::TooManyPoints(limit) => Refusal::TooManyPoints(limit),
        other => Refusal::Failed(other.to_string()),
    }))
}

fn refuse(refusal: Refusal) -> Vec<u8> {
    message::encode(&Err::<(), _>(refusal))
}
