//! Finding out whether a bucket is versioned. Such a bucket keeps the whole object at each append, and bills it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use aws_sdk_s3::Client;
use aws_sdk_s3::types::BucketVersioningStatus;

use super::S3Storage;
use super::explain::Failure;
use crate::backoff::Backoff;

/// Versioning can be switched on at any time.
const ANSWER_LIFETIME: Duration = Duration::from_mins(15);
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(2), longest: ANSWER_LIFETIME };
/// A shipper's cycle waits for the question, so it gets little time.
const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What is known about the bucket's versioning.
#[derive(Default)]
pub(super) struct Versioning(Mutex<Knowledge>);

#[derive(Default)]
struct Knowledge {
    /// S3's answer to the last question, if it gave one.
    answer: Option<bool>,
    /// Whether the last write was given a version id. This needs no permission.
    seen_in_write: Option<bool>,
    failures_in_a_row: u32,
    next_question: Option<Instant>,
    has_warned_of_versions: bool,
}

impl Versioning {
    /// Takes note of the `x-amz-version-id` in the reply to a write. It is `null` while versioning is suspended.
    pub fn observe_write(&self, version_id: Option<&str>) {
        self.knowledge().seen_in_write = Some(version_id.is_some_and(|id| id != "null"));
    }

    fn knowledge(&self) -> MutexGuard<'_, Knowledge> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Knowledge {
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

impl S3Storage {
    /// Asks S3 if that is due. A bucket counts as versioned until there is evidence that it is not.
    pub(super) async fn may_be_versioned(&self) -> bool {
        if self.versioning.knowledge().is_question_due(Instant::now()) {
            let answer = self.ask_for_versioning().await;
            let mut knowledge = self.versioning.knowledge();
            knowledge.record(answer.as_ref().ok().copied(), Instant::now());
            if let Err(failure) = answer
                && knowledge.failures_in_a_row == 1
            {
                tracing::warn!(
                    "{}; howdah does not know whether the bucket is versioned and will ask again; \
                     it ships live logs less often unless a write shows that the bucket is not",
                    failure.explain("read the versioning of", &self.location)
                );
            }
        }
        let mut knowledge = self.versioning.knowledge();
        if knowledge.is_versioned() == Some(true) && !knowledge.has_warned_of_versions {
            knowledge.has_warned_of_versions = true;
            tracing::warn!(
                "{} is versioned, so each append is stored in full and live logs are shipped less often; \
                 add a NoncurrentVersionExpiration rule",
                self.location
            );
        }
        knowledge.is_versioned().unwrap_or(true)
    }

    async fn ask_for_versioning(&self) -> Result<bool, Failure> {
        let request = |s3: Client, _| s3.get_bucket_versioning().bucket(&self.bucket).send();
        let asked = tokio::time::timeout(TIME_LIMIT, self.client.send(request)).await;
        let reply = asked.map_err(|_| Failure::stalled(TIME_LIMIT))??;
        Ok(reply.status == Some(BucketVersioningStatus::Enabled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_question_is_repeated_soon_and_an_answer_expires() {
        let start = Instant::now();
        let mut knowledge = Knowledge::default();
        knowledge.record(None, start);
        assert_eq!(knowledge.is_versioned(), None);
        assert!(!knowledge.is_question_due(start));
        assert!(knowledge.is_question_due(start + Duration::from_secs(2)));

        knowledge.record(Some(false), start);
        assert_eq!(knowledge.is_versioned(), Some(false));
        assert!(!knowledge.is_question_due(start + Duration::from_mins(14)));
        assert!(knowledge.is_question_due(start + Duration::from_mins(15)));
    }
}
