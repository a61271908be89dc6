//! What collectors say to each other: a version, and then postcard.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use series::{Report, Series};

use crate::files::{Filter, Weight};

const VERSION: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// The caller has started or stopped.
    LookAgain,
    /// For [`News`].
    News {
        skip: usize,
    },
    /// For [`Unseen`].
    Points {
        filter: Filter,
        version: u64,
        max_points: usize,
    },
    Containers,
    Flush,
}

#[derive(Serialize, Deserialize)]
pub(super) struct News {
    pub names: Vec<Report>,
    /// The caller needs this version of the table of points, or a later one.
    pub settled_version: u64,
}

/// Points that the caller's version of the table may lack.
#[derive(Serialize, Deserialize)]
pub(crate) struct Unseen {
    /// By hour, of all series, since any of them puts a roll-up out of date.
    pub weights: Vec<(i64, Weight)>,
    /// Each in order.
    pub lists: Vec<Vec<Series>>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Refusal {
    TooManyPoints(usize),
    Failed(String),
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, vec![VERSION]).unwrap_or_default()
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let message = bytes.strip_prefix(&[VERSION]).and_then(|rest| postcard::from_bytes(rest).ok());
    message.ok_or_else(|| "speaks another version of the protocol; run one version of howdah on all collectors".into())
}
