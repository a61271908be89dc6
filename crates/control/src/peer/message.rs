//! The messages between collectors. On the wire, each is one version byte followed by postcard.
//!
//! postcard identifies a variant by its position, so the order of variants and fields is part of the protocol.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use series::Report;

const VERSION: u8 = 1;

/// A question for another collector. The reply is a `Result<_, Refusal>`.
///
/// The filters are the store's descriptions of the series to read. A caller leaves those that it does not use as `()`.
#[derive(Serialize, Deserialize)]
pub enum Request<Filter = (), SampleFilter = ()> {
    /// The caller has started or stopped, so the receiver should list the heartbeats again.
    RelistHeartbeats,
    /// Asks for [`News`]. This is also the ping by which a caller learns that the receiver is alive.
    News {
        /// How many of the receiver's new names the caller already has.
        skip: usize,
    },
    /// Asks for the acknowledged points that the caller cannot see in the archive yet.
    Points {
        /// The series and the times to read.
        filter: Filter,
        /// The version of the table of points that the caller has read.
        version: u64,
        /// The receiver refuses to send more points than this.
        max_points: usize,
    },
    /// Asks for the container reports that are not flushed yet.
    Containers,
    /// Makes the receiver commit all that it has acknowledged.
    Flush,
    /// Asks for the acknowledged labelled samples that the receiver has not committed.
    Samples {
        filter: SampleFilter,
        /// The receiver refuses to send more than takes this much memory.
        max_bytes: usize,
    },
}

/// What a collector has learnt that the caller may not know yet.
#[derive(Serialize, Deserialize)]
pub struct News {
    /// The names that the collector has seen for the first time.
    pub names: Vec<Report>,
    /// The oldest version of the table of points for which this collector can still supply what is missing.
    /// A caller that has read an older version must read the table again.
    pub settled_version: u64,
    /// How many new names the collector has had in all. Those that the caller lacks and `names` leaves out are in the
    /// archive, or have been retired.
    pub name_count: usize,
}

/// Why a collector could not answer a request.
#[derive(Serialize, Deserialize)]
pub enum Refusal {
    /// The answer would have more points than this limit.
    TooManyPoints(usize),
    /// The collector's store failed with this message.
    Failed(String),
    /// The answer would take more memory than the caller allows.
    TooLarge(usize),
}

/// A message could not be decoded. The text follows the name of its sender.
#[derive(Debug, thiserror::Error)]
#[error("speaks another version of the protocol; run one version of howdah on all collectors")]
pub struct VersionMismatch;

/// Encodes a request or a reply.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, vec![VERSION]).unwrap_or_default()
}

/// Decodes a request or a reply.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, VersionMismatch> {
    let body = bytes.strip_prefix(&[VERSION]).ok_or(VersionMismatch)?;
    postcard::from_bytes(body).map_err(|_| VersionMismatch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_keep_their_bytes() {
        assert_eq!(encode(&Request::<()>::News { skip: 3 }), [1, 1, 3]);
        assert_eq!(encode(&Request::<()>::Flush), [1, 4]);
    }

    #[test]
    fn another_version_is_not_decoded() {
        assert!(matches!(decode::<Request>(&[1, 4]), Ok(Request::Flush)));
        assert!(decode::<Request>(&[2, 4]).is_err());
    }
}
