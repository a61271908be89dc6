//! Writing to S3. S3 cannot append, so an append is a multipart upload whose first parts are
//! copied from the old object inside S3.

use std::ops::Range;

use aws_sdk_s3::Client;
use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, ServerSideEncryption};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use md5::{Digest, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::S3Storage;
use super::explain::Failure;
use super::progress::Progress;
use crate::storage::CHUNK_LEN;
use crate::{Body, Error, ErrorKind, Expect, Object, Unfinished, Write};

/// S3's minimum for every part but the last.
pub(super) const MIN_PART_LEN: u64 = 5 * 1024 * 1024;
/// Far below S3's 5 GiB, because a copy shows no progress until it ends.
const COPY_PART_LEN: u64 = 256 * 1024 * 1024;
/// Half of S3's 10,000 parts for the copy, and half for the body.
const MAX_PARTS_OF_A_KIND: u64 = 5_000;
const PARALLEL_COPIES: usize = 4;
/// Each part that is on its way takes memory, which only a long body repays.
const PIPELINED_LEN: u64 = 64 * 1024 * 1024;
const PARALLEL_PARTS: usize = 3;
const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

/// A multipart upload that has begun.
#[derive(Clone, Copy)]
struct Upload<'a> {
    full_key: &'a str,
    id: &'a str,
    /// Its parts carry a CRC-32, which is many times quicker than MD5. MinIO copies no part into such an upload.
    has_crcs: bool,
}

impl S3Storage {
    /// Returns the new ETag.
    pub(super) async fn upload(&self, write: Write<'_>, body: &mut dyn Body) -> Result<Option<String>, Error> {
        let failed = self.failed("write", write.key);
        let full_key = &self.full_key(write.key);
        let base = write.base.filter(|base| base.len > 0);
        if base.is_none() && body.remaining() <= CHUNK_LEN {
            let bytes = body.chunk(CHUNK_LEN).await?.unwrap_or_default();
            return self.put_whole(full_key, write.expect, bytes).await.map_err(failed);
        }

        let has_crcs = base.is_none();
        let begin = |s3: Client, _| {
            s3.create_multipart_upload()
                .bucket(&self.bucket)
                .key(full_key)
                .set_server_side_encryption(self.encryption())
                .set_ssekms_key_id(self.kms_key.clone())
                .set_checksum_algorithm(has_crcs.then_some(ChecksumAlgorithm::Crc32))
                .send()
        };
        let id = self.client.send(begin).await.map_err(&failed)?.upload_id.unwrap_or_default();
        let upload = Upload { full_key, id: &id, has_crcs };
        let completed = async {
            let mut parts = Vec::new();
            if let Some(base) = base {
                parts = self.copy_parts(upload, base).await.map_err(|failure| match failed(failure) {
                    error if error.kind == ErrorKind::NotFound => Error::changed(self.location.join(&base.key)),
                    error => error,
                })?;
            }
            parts.extend(self.send_parts(upload, parts.len(), body, &failed).await?);
            self.complete(upload, write.expect, parts).await.map_err(&failed)
        }
        .await;
        if completed.is_err() {
            // What stays behind here is left to `discard`.
            self.abort(upload).await.ok();
        }
        completed
    }

    pub(super) async fn abort_uploads(&self, unfinished: Unfinished<'_>) -> Result<(), Failure> {
        // MinIO lists uploads by a whole key or not at all, so a prefix is matched here.
        let whole_key = match unfinished {
            Unfinished::Of(key) => Some(self.full_key(key)),
            Unfinished::OlderThan(_) => None,
        };
        let mut after = (None, None);
        loop {
            let list = |s3: Client, _| {
                s3.list_multipart_uploads()
                    .bucket(&self.bucket)
                    .set_prefix(whole_key.clone())
                    .set_key_marker(after.0.clone())
                    .set_upload_id_marker(after.1.clone())
                    .send()
            };
            let page = self.client.send(list).await?;
            for listed in page.uploads() {
                let upload = Upload {
                    full_key: listed.key().unwrap_or_default(),
                    id: listed.upload_id().unwrap_or_default(),
                    has_crcs: false,
                };
                let began = listed.initiated.and_then(|time| std::time::SystemTime::try_from(time).ok());
                let is_meant = match unfinished {
                    Unfinished::Of(_) => listed.key == whole_key,
                    Unfinished::OlderThan(age) => {
                        upload.full_key.starts_with(&self.prefix)
                            && began.and_then(|time| time.elapsed().ok()).is_some_and(|elapsed| elapsed > age)
                    }
                };
                if is_meant {
                    self.abort(upload).await?;
                }
            }
            if page.is_truncated != Some(true) {
                return Ok(());
            }
            after = (page.next_key_marker, page.next_upload_id_marker);
        }
    }

    fn encryption(&self) -> Option<ServerSideEncryption> {
        self.kms_key.as_ref().map(|_| ServerSideEncryption::AwsKms)
    }

    async fn put_whole(&self, full_key: &str, expect: Expect<'_>, bytes: Bytes) -> Result<Option<String>, Failure> {
        let (digest, (if_match, if_none_match)) = (content_md5(&bytes), conditions(expect));
        let put = |s3: Client, progress: Progress| {
            s3.put_object()
                .bucket(&self.bucket)
                .key(full_key)
                .set_server_side_encryption(self.encryption())
                .set_ssekms_key_id(self.kms_key.clone())
                .set_if_match(if_match.clone())
                .set_if_none_match(if_none_match.clone())
                .content_md5(&digest)
                .body(progress.body(bytes.clone()))
                .send()
        };
        Ok(self.client.send(put).await?.e_tag)
    }

    async fn copy_parts(&self, upload: Upload<'_>, base: &Object) -> Result<Vec<CompletedPart>, Failure> {
        let source = &format!("{}/{}", self.bucket, utf8_percent_encode(&self.full_key(&base.key), ESCAPED_IN_KEYS));
        let copy_part = async |(index, range): (usize, Range<u64>)| {
            // S3 takes no range on a source under 5 MB.
            let header = (range != (0..base.len)).then(|| format!("bytes={}-{}", range.start, range.end - 1));
            let copy = |s3: Client, _| {
                s3.upload_part_copy()
                    .bucket(&self.bucket)
                    .key(upload.full_key)
                    .upload_id(upload.id)
                    .part_number(part_number(index))
                    .copy_source(source)
                    .copy_source_if_match(&base.version.0)
                    .set_copy_source_range(header.clone())
                    .send()
            };
            let etag = self.client.send_long(copy).await?.copy_part_result.and_then(|part| part.e_tag);
            Ok(CompletedPart::builder().part_number(part_number(index)).set_e_tag(etag).build())
        };
        let copies: Vec<_> = copy_ranges(base.len).enumerate().map(copy_part).collect();
        futures::stream::iter(copies).buffered(PARALLEL_COPIES).try_collect().await
    }

    /// The next part is read while those before it are on their way.
    async fn send_parts(
        &self,
        upload: Upload<'_>,
        first_index: usize,
        body: &mut dyn Body,
        failed: &(dyn Fn(Failure) -> Error + Sync),
    ) -> Result<Vec<CompletedPart>, Error> {
        let part_len = CHUNK_LEN.max(body.remaining().div_ceil(MAX_PARTS_OF_A_KIND));
        let at_once = if body.remaining() > PIPELINED_LEN { PARALLEL_PARTS } else { 1 };
        let sends = futures::stream::try_unfold((body, first_index), move |(body, index)| async move {
            let send = |bytes| self.send_part(upload, index, bytes).map_err(failed);
            Ok(body.chunk(part_len).await?.map(|bytes| (send(bytes), (body, index + 1))))
        });
        sends.boxed().try_buffered(at_once).try_collect().await
    }

    async fn send_part(&self, upload: Upload<'_>, index: usize, bytes: Bytes) -> Result<CompletedPart, Failure> {
        let crc = upload.has_crcs.then(|| BASE64_STANDARD.encode(crc_fast::crc32_iso_hdlc(&bytes).to_be_bytes()));
        let digest = crc.is_none().then(|| content_md5(&bytes));
        let send = |s3: Client, progress: Progress| {
            s3.upload_part()
                .bucket(&self.bucket)
                .key(upload.full_key)
                .upload_id(upload.id)
                .part_number(part_number(index))
                .set_checksum_crc32(crc.clone())
                .set_content_md5(digest.clone())
                .body(progress.body(bytes.clone()))
                .send()
        };
        let etag = self.client.send(send).await?.e_tag;
        Ok(CompletedPart::builder().part_number(part_number(index)).set_e_tag(etag).set_checksum_crc32(crc).build())
    }

    async fn complete(
        &self,
        upload: Upload<'_>,
        expect: Expect<'_>,
        parts: Vec<CompletedPart>,
    ) -> Result<Option<String>, Failure> {
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts)).build();
        let (if_match, if_none_match) = conditions(expect);
        let complete = |s3: Client, _| {
            s3.complete_multipart_upload()
                .bucket(&self.bucket)
                .key(upload.full_key)
                .upload_id(upload.id)
                .multipart_upload(parts.clone())
                .set_if_match(if_match.clone())
                .set_if_none_match(if_none_match.clone())
                .send()
        };
        Ok(self.client.send_long(complete).await?.e_tag)
    }

    async fn abort(&self, upload: Upload<'_>) -> Result<(), Failure> {
        let abort = |s3: Client, _| {
            s3.abort_multipart_upload().bucket(&self.bucket).key(upload.full_key).upload_id(upload.id).send()
        };
        match self.client.send(abort).await {
            Ok(_) | Err(Failure::Reply { status: 404, .. }) => Ok(()),
            Err(failure) => Err(failure),
        }
    }
}

/// Even parts, so that none falls under the minimum.
fn copy_ranges(len: u64) -> impl Iterator<Item = Range<u64>> {
    let parts = len.div_ceil(COPY_PART_LEN).min(MAX_PARTS_OF_A_KIND);
    (0..parts).map(move |index| len * index / parts..len * (index + 1) / parts)
}

fn part_number(index: usize) -> i32 {
    i32::try_from(index + 1).unwrap_or(i32::MAX)
}

/// The values of `If-Match` and `If-None-Match`.
fn conditions(expect: Expect<'_>) -> (Option<String>, Option<String>) {
    match expect {
        Expect::Absent => (None, Some("*".to_owned())),
        Expect::Version(version) => (Some(version.0.clone()), None),
        Expect::Anything => (None, None),
    }
}

fn content_md5(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Md5::digest(bytes))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn copied_parts_cover_the_object_within_s3s_limits(scale in 23..44u32, seed: u64) {
            let len = MIN_PART_LEN + seed % (1 << scale);
            let ranges: Vec<_> = copy_ranges(len).collect();
            prop_assert!(ranges.len() <= 5_000);
            let mut covered = 0;
            for range in ranges {
                prop_assert_eq!(range.start, covered);
                prop_assert!((MIN_PART_LEN..=5 << 30).contains(&(range.end - range.start)));
                covered = range.end;
            }
            prop_assert_eq!(covered, len);
        }
    }
}
