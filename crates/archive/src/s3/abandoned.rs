//! Aborts the multipart uploads that howdah itself has left open. S3 bills their parts, but shows them in no listing.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_sdk_s3::Client;

use super::bucket::Bucket;
use super::failure::Failure;
use super::journal::{Journal, UploadRecord};
use crate::error::{Error, ErrorKind};

/// How long after howdah's request S3 may have started the upload.
const MAX_START_DELAY: Duration = Duration::from_secs(2);

/// Aborts the abandoned uploads below the root that the journal names, and no others.
pub(super) async fn abort_abandoned(bucket: &Bucket, journal: &Journal) -> Result<(), Error> {
    for entry in journal.abandoned(&bucket.name, &bucket.prefix).await {
        let aborted = abort_recorded(bucket, &entry.record).await;
        match aborted.map_err(bucket.failed("abort an unfinished upload in", "")) {
            Ok(()) => {}
            // Another attempt would fare no better, and the journal would grow for ever.
            Err(error) if error.kind == ErrorKind::Denied => tracing::warn!("{error}"),
            Err(error) => return Err(error),
        }
        entry.remove().await;
    }
    Ok(())
}

pub(super) async fn abort(bucket: &Bucket, full_key: &str, upload_id: &str) -> Result<(), Failure> {
    let abort =
        |s3: Client, _| s3.abort_multipart_upload().bucket(&bucket.name).key(full_key).upload_id(upload_id).send();
    match bucket.client.send(abort).await {
        Ok(_) | Err(Failure::Reply { status: 404, .. }) => Ok(()),
        Err(failure) => Err(failure),
    }
}

async fn abort_recorded(bucket: &Bucket, record: &UploadRecord) -> Result<(), Failure> {
    let upload_id = match &record.upload_id {
        Some(upload_id) => Some(upload_id.clone()),
        None => find_unanswered(bucket, record).await?,
    };
    match upload_id {
        Some(upload_id) => abort(bucket, &record.key, &upload_id).await,
        None => Ok(()),
    }
}

/// Finds the id of an upload whose writer was killed before S3's answer came. That is the upload of the same key which
/// began at that moment. If there are several, all stay open, since one may be another program's. Ours has no parts
/// yet, so it costs nothing.
async fn find_unanswered(bucket: &Bucket, record: &UploadRecord) -> Result<Option<String>, Failure> {
    let list = |s3: Client, _| s3.list_multipart_uploads().bucket(&bucket.name).prefix(&record.key).send();
    let listing = bucket.client.send(list).await?;
    let mut candidates = listing.uploads().iter().filter(|upload| {
        let began = upload.initiated.and_then(|time| SystemTime::try_from(time).ok());
        upload.key() == Some(&record.key) && began.is_some_and(|began| is_answer_to(record.asked_at, began))
    });
    Ok(match (candidates.next(), candidates.next()) {
        (Some(upload), None) if listing.is_truncated != Some(true) => upload.upload_id.clone(),
        _ => None,
    })
}

/// Whether an upload that `began` by the store's clock can stem from a request that was sent at `asked_at`.
fn is_answer_to(asked_at: SystemTime, began: SystemTime) -> bool {
    // AWS rounds the time down to the second, and other stores to the millisecond.
    let is_whole_second = began.duration_since(UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
    let precision = if is_whole_second { Duration::from_secs(1) } else { Duration::from_millis(1) };
    began + precision > asked_at && began <= asked_at + MAX_START_DELAY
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
