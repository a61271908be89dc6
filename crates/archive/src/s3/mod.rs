//! An archive in S3, or in a store that speaks its protocol.

mod client;
mod explain;
mod progress;
mod upload;

use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{BucketVersioningStatus, EncodingType};
use bytes::Bytes;

use crate::{Access, Body, Error, ErrorKind, Expect, Location, Object, Storage, Unfinished, Version, Write};
use client::Client;
use explain::Failure;

pub(crate) struct S3Storage {
    location: Location,
    bucket: String,
    /// Empty, or ending in a slash.
    prefix: String,
    kms_key: Option<String>,
    client: Client,
}

impl S3Storage {
    pub fn new(bucket: &str, prefix: &str, access: Access) -> Self {
        Self {
            location: Location::S3 { bucket: bucket.to_owned(), prefix: prefix.to_owned() },
            bucket: bucket.to_owned(),
            prefix: with_slash(prefix),
            kms_key: access.kms_key.clone(),
            client: Client::new(access, bucket),
        }
    }

    fn full_key(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn failed<'a>(&'a self, verb: &'a str, key: &'a str) -> impl Fn(Failure) -> Error + 'a {
        move |failure| failure.explain(verb, &self.location.join(key))
    }

    async fn get(&self, key: &str, range: &Range<u64>) -> Result<(Object, Bytes), Failure> {
        // S3 ignores a range whose end is too large for it, and sends the whole object.
        let header = match *range {
            Range { start: 0, end: u64::MAX } => None,
            Range { start, end: u64::MAX } => Some(format!("bytes={start}-")),
            Range { start, end } => Some(format!("bytes={start}-{}", end - 1)),
        };
        let request = |s3: aws_sdk_s3::Client, progress: progress::Progress| {
            let get = s3.get_object().bucket(&self.bucket).key(self.full_key(key)).set_range(header.clone());
            async move {
                let mut reply = get.send().await?;
                if range.start > 0 && reply.content_range.is_none() {
                    return Err(Failure::Settings("the store ignores the range of a read".into()));
                }
                let mut bytes = Vec::with_capacity(reply.content_length.unwrap_or_default().unsigned_abs() as usize);
                while let Some(piece) = reply.body.try_next().await.map_err(|cause| Failure::cut(&cause))? {
                    bytes.extend_from_slice(&piece);
                    progress.advance();
                }
                let total = reply.content_range().and_then(|range| range.rsplit('/').next()?.parse().ok());
                let object = describe(key, total.or(reply.content_length), reply.e_tag, reply.last_modified);
                Ok::<_, Failure>((object, Bytes::from(bytes)))
            }
        };
        self.client.send(request).await
    }
}

#[async_trait]
impl Storage for S3Storage {
    fn location(&self) -> &Location {
        &self.location
    }

    async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error> {
        let mut objects = Vec::new();
        let mut next_page = None;
        loop {
            let request = |s3: aws_sdk_s3::Client, _| {
                s3.list_objects_v2()
                    .bucket(&self.bucket)
                    .prefix(self.full_key(&with_slash(dir)))
                    .set_start_after((!after.is_empty()).then(|| self.full_key(after)))
                    // XML cannot carry every character that a key can.
                    .encoding_type(EncodingType::Url)
                    .set_continuation_token(next_page.clone())
                    .send()
            };
            let page = self.client.send(request).await.map_err(self.failed("list", dir))?;
            let is_encoded = page.encoding_type.is_some();
            for listed in page.contents.unwrap_or_default() {
                let mut full_key = listed.key.unwrap_or_default();
                if is_encoded {
                    let spaced = full_key.replace('+', " ");
                    full_key = percent_encoding::percent_decode_str(&spaced).decode_utf8_lossy().into_owned();
                }
                // Consoles and Hadoop make empty objects that stand for directories.
                if let Some(key) = full_key.strip_prefix(&self.prefix).filter(|_| !full_key.ends_with('/')) {
                    objects.push(describe(key, listed.size, listed.e_tag, listed.last_modified));
                }
            }
            next_page = page.next_continuation_token;
            if next_page.is_none() {
                objects.sort_by(|a, b| a.key.cmp(&b.key));
                return Ok(objects);
            }
        }
    }

    async fn folders(&self) -> Result<Vec<String>, Error> {
        let (mut folders, mut next_page) = (Vec::new(), None);
        loop {
            let request = |s3: aws_sdk_s3::Client, _| {
                let list = s3.list_objects_v2().bucket(&self.bucket).prefix(&self.prefix).delimiter("/");
                list.set_continuation_token(next_page.clone()).send()
            };
            let page = self.client.send(request).await.map_err(self.failed("list", ""))?;
            let names = page.common_prefixes().iter().filter_map(|folder| folder.prefix()?.strip_prefix(&self.prefix));
            folders.extend(names.map(|name| name.trim_end_matches('/').to_owned()));
            next_page = page.next_continuation_token;
            if next_page.is_none() {
                folders.sort();
                return Ok(folders);
            }
        }
    }

    async fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        let request = |s3: aws_sdk_s3::Client, _| s3.head_object().bucket(&self.bucket).key(self.full_key(key)).send();
        match self.client.send(request).await.map_err(self.failed("read", key)) {
            Ok(reply) => Ok(Some(describe(key, reply.content_length, reply.e_tag, reply.last_modified))),
            Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<(Object, Bytes), Error> {
        if !range.is_empty() {
            match self.get(key, &range).await {
                Err(failure) if failure.is_past_the_end() => {}
                got => return got.map_err(self.failed("read", key)),
            }
        }
        let missing = || Error::new(ErrorKind::NotFound, format!("{} does not exist", self.location.join(key)));
        Ok((self.head(key).await?.ok_or_else(missing)?, Bytes::new()))
    }

    async fn write(&self, write: Write<'_>, body: &mut dyn Body) -> Result<Object, Error> {
        let len = write.base.map_or(0, |base| base.len) + body.remaining();
        let etag = self.upload(write, body).await.map_err(|error| match write.expect {
            // AWS answers 404, and not 412, where the expected object is gone.
            Expect::Version(_) if error.kind == ErrorKind::NotFound => Error::changed(self.location.join(write.key)),
            _ => error,
        })?;
        let version = Version(etag.unwrap_or_default());
        Ok(Object { key: write.key.to_owned(), len, version, modified: SystemTime::now() })
    }

    async fn delete(&self, key: &str) -> Result<(), Error> {
        let request =
            |s3: aws_sdk_s3::Client, _| s3.delete_object().bucket(&self.bucket).key(self.full_key(key)).send();
        self.client.send(request).await.map(drop).map_err(self.failed("delete", key))
    }

    async fn discard(&self, unfinished: Unfinished<'_>) -> Result<(), Error> {
        self.abort_uploads(unfinished).await.map_err(self.failed("abort unfinished uploads in", ""))
    }

    fn min_base_len(&self) -> u64 {
        upload::MIN_PART_LEN
    }

    async fn keeps_versions(&self) -> bool {
        let request = |s3: aws_sdk_s3::Client, _| s3.get_bucket_versioning().bucket(&self.bucket).send();
        self.client.send(request).await.is_ok_and(|reply| reply.status == Some(BucketVersioningStatus::Enabled))
    }
}

fn with_slash(dir: &str) -> String {
    if dir.is_empty() { String::new() } else { format!("{dir}/") }
}

fn describe(key: &str, len: Option<i64>, etag: Option<String>, modified: Option<DateTime>) -> Object {
    Object {
        key: key.to_owned(),
        len: len.unwrap_or_default().unsigned_abs(),
        version: Version(etag.unwrap_or_default()),
        modified: modified.and_then(|time| time.try_into().ok()).unwrap_or(UNIX_EPOCH),
    }
}
