//! Finds out whether a bucket is versioned. Such a bucket keeps, and bills, the whole object at each append.

use std::time::Duration;

use aws_sdk_s3::types::BucketVersioningStatus;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::client::Client;
use super::failure::Failure;
use crate::backoff::Backoff;
use crate::location::Location;

/// An answer expires, because versioning can be switched on at any time.
const ANSWER_LIFETIME: Duration = Duration::from_mins(15);
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(2), longest: ANSWER_LIFETIME };
/// A shipper's cycle waits for the answer, so the request gets little time.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What is known about the bucket's versioning.
#[derive(Default)]
pub(super) struct Versioning(Mutex<State>);

#[derive(Default)]
struct State {
    /// S3's answer to the last question, if it gave one.
    answer: Option<bool>,
    /// Whether the last write was given a version id. Unlike asking, seeing that needs no permission.
    seen_in_write: Option<bool>,
    failures_in_a_row: u32,
    next_question: Option<Instant>,
    has_warned_of_versions: bool,
}

impl Versioning {
    /// Records the `x-amz-version-id` in the reply to a write. It is `null` while versioning is suspended.
    pub fn observe_write(&self, version_id: Option<&str>) {
        self.0.lock().seen_in_write = Some(version_id.is_some_and(|id| id != "null"));
    }
}

impl State {
    fn is_question_due(&self, now: Instant) -> bool {
        self.next_question.is_none_or(|due| now >= due)
    }

    fn record(&mut self, answer: Option<bool>, now: Instant) {
        self.answer = answer;
        self.failures_in_a_row = if answer.is_some() { 0 } else { self.failures_in_a_row.saturating_add(1) };
        let pause = if answer.is_some() { ANSWER_LIFETIME } else { BACKOFF.after(self.failures_in_a_row) };
        self.next_question = Some(now + pause);
    }

    fn is_versioned(&self) -> Option<bool> {
        self.answer.or(self.seen_in_write)
    }
}

impl Versioning {
    /// Whether the bucket may be versioned, which is assumed until there is evidence that it is not. Asks S3 if the
    /// last answer has expired.
    pub async fn may_be_enabled(&self, client: &Client, bucket: &str, location: &Location) -> bool {
        if self.0.lock().is_question_due(Instant::now()) {
            let answer = ask(client, bucket).await;
            let mut state = self.0.lock();
            state.record(answer.as_ref().ok().copied(), Instant::now());
            if let Err(failure) = answer
                && state.failures_in_a_row == 1
            {
                tracing::warn!(
                    "{}; howdah does not know whether the bucket is versioned and will ask again; \
                     it ships live logs less often unless a write shows that the bucket is not",
                    failure.explain("read the versioning of", location)
                );
            }
        }
        let mut state = self.0.lock();
        if state.is_versioned() == Some(true) && !state.has_warned_of_versions {
            state.has_warned_of_versions = true;
            tracing::warn!(
                "{location} is versioned, so each append is stored in full and live logs are shipped less often; \
                 add a NoncurrentVersionExpiration rule"
            );
        }
        state.is_versioned().unwrap_or(true)
    }
}

/// Asks S3 whether versioning is enabled.
async fn ask(client: &Client, bucket: &str) -> Result<bool, Failure> {
    let request = |s3: aws_sdk_s3::Client, _| s3.get_bucket_versioning().bucket(bucket).send();
    let asked = tokio::time::timeout(TIME_LIMIT, client.send(request)).await;
    let reply = asked.map_err(|_| Failure::stalled(TIME_LIMIT))??;
    Ok(reply.status == Some(BucketVersioningStatus::Enabled))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_question_is_repeated_soon_and_an_answer_expires() {
        let start = Instant::now();
        let mut state = State::default();
        state.record(None, start);
        assert_eq!(state.is_versioned(), None);
        assert!(!state.is_question_due(start));
        assert!(state.is_question_due(start + Duration::from_secs(2)));

        state.record(Some(false), start);
        assert_eq!(state.is_versioned(), Some(false));
        assert!(!state.is_question_due(start + Duration::from_mins(14)));
        assert!(state.is_question_due(start + Duration::from_mins(15)));
    }
}
