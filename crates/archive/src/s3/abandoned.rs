//! Aborting the multipart uploads that howdah itself has left open, which S3 bills and hides from listings.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_sdk_s3::Client;

use super::S3Storage;
use super::explain::Failure;
use super::journal::Started;
use crate::{Error, ErrorKind};

/// How long after howdah's request S3 may have started the upload.
const START_DELAY: Duration = Duration::from_secs(2);

impl S3Storage {
    /// Aborts the abandoned uploads below the root that the journal names, and no others.
    pub(super) async fn abort_abandoned(&self) -> Result<(), Error> {
        for entry in self.journal.abandoned(&self.bucket, &self.prefix).await {
            let aborted = self.abort_started(&entry.started).await;
            match aborted.map_err(self.failed("abort an unfinished upload in", "")) {
                Ok(()) => {}
                // Another attempt would fare no better, and the journal would grow for ever.
                Err(error) if error.kind == ErrorKind::Denied => tracing::warn!("{error}"),
                Err(error) => return Err(error),
            }
            entry.remove().await;
        }
        Ok(())
    }

    pub(super) async fn abort(&self, full_key: &str, upload_id: &str) -> Result<(), Failure> {
        let abort =
            |s3: Client, _| s3.abort_multipart_upload().bucket(&self.bucket).key(full_key).upload_id(upload_id).send();
        match self.client.send(abort).await {
            Ok(_) | Err(Failure::Reply { status: 404, .. }) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    async fn abort_started(&self, started: &Started) -> Result<(), Failure> {
        let upload_id = match &started.upload_id {
            Some(upload_id) => Some(upload_id.clone()),
            None => self.find_unanswered(started).await?,
        };
        match upload_id {
            Some(upload_id) => self.abort(&started.key, &upload_id).await,
            None => Ok(()),
        }
    }

    /// Finds the id of an upload whose writer was killed before S3's answer came. It is the upload of that key which
    /// began at that moment. If there are several, all stay open. Ours has no parts, so it costs nothing.
    async fn find_unanswered(&self, started: &Started) -> Result<Option<String>, Failure> {
        let list = |s3: Client, _| s3.list_multipart_uploads().bucket(&self.bucket).prefix(&started.key).send();
        let listing = self.client.send(list).await?;
        let mut candidates = listing.uploads().iter().filter(|upload| {
            let began = upload.initiated.and_then(|time| SystemTime::try_from(time).ok());
            upload.key() == Some(&started.key) && began.is_some_and(|began| is_answer_to(started.asked_at, began))
        });
        Ok(match (candidates.next(), candidates.next()) {
            (Some(upload), None) if listing.is_truncated != Some(true) => upload.upload_id.clone(),
            _ => None,
        })
    }
}

/// Whether an upload that `began` by the store's clock can stem from a request that was sent at `asked_at`.
fn is_answer_to(asked_at: SystemTime, began: SystemTime) -> bool {
    // AWS cuts the time off after the second, and other stores after the millisecond.
    let is_whole_second = began.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
    let precision = if is_whole_second { Duration::from_secs(1) } else { Duration::from_millis(1) };
    began + precision > asked_at && began <= asked_at + START_DELAY
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_upload_that_began_just_after_the_request_can_be_its_answer() {
        let at = |ms| UNIX_EPOCH + Duration::from_millis(ms);
        for (began_ms, expected) in
            [(9_000, false), (10_000, true), (10_499, false), (10_500, true), (12_000, true), (12_501, false)]
        {
            assert_eq!(is_answer_to(at(10_500), at(began_ms)), expected, "{began_ms}");
        }
    }
}
