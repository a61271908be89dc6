//! An archive in S3, or in a store that speaks its protocol.

mod abandoned;
mod client;
mod conditions;
mod explain;
mod journal;
mod parts;
mod progress;
mod startup;
mod upload;
mod versioning;

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::time::{SystemTime, UNIX_EPOCH};

use async_trait::async_trait;
use aws_sdk_s3::primitives::DateTime;
use aws_sdk_s3::types::{EncodingType, ObjectCannedAcl, ServerSideEncryption};
use bytes::Bytes;
use tokio::sync::OnceCell;

use crate::storage::finished_in_order;
use crate::{
    Access, Body, Encryption, Error, ErrorKind, Expect, Location, Object, Storage, Unfinished, Version, Write,
};
use client::Client;
use explain::Failure;
use journal::Journal;
pub use startup::StartupRetries;
use versioning::Versioning;

pub(crate) struct S3Storage {
    location: Location,
    bucket: String,
    /// Empty, or ending in a slash.
    prefix: String,
    kms_key: Option<String>,
    encryption: Option<ServerSideEncryption>,
    acl: Option<ObjectCannedAcl>,
    client: Client,
    journal: Journal,
    conditions: OnceCell<conditions::Verdict>,
    versioning: Versioning,
    /// Set once the store has refused an upload whose parts differed in length.
    needs_equal_parts: AtomicBool,
    /// Set once the store has said that a part copy takes no condition.
    lacks_conditional_copy: AtomicBool,
}

impl S3Storage {
    pub fn new(bucket: &str, prefix: &str, access: Access) -> Self {
        Self {
            location: Location::S3 { bucket: bucket.to_owned(), prefix: prefix.to_owned() },
            bucket: bucket.to_owned(),
            prefix: with_slash(prefix),
            kms_key: access.kms_key.clone(),
            encryption: encryption(&access),
            acl: access.acl.as_deref().map(ObjectCannedAcl::from),
            journal: Journal::new(access.data_dir.clone()),
            client: Client::new(access, bucket),
            conditions: OnceCell::new(),
            versioning: Versioning::default(),
            needs_equal_parts: AtomicBool::new(false),
            lacks_conditional_copy: AtomicBool::new(false),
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

    async fn head_object(&self, key: &str) -> Result<Object, Failure> {
        let request = |s3: aws_sdk_s3::Client, _| s3.head_object().bucket(&self.bucket).key(self.full_key(key)).send();
        let reply = match self.client.send(request).await {
            // A reply to HEAD has no body, so it takes a GET to learn whether this is throttling, or which policy denies it.
            Err(failure) if failure.is_unexplained() => match self.get(key, &(0..1)).await {
                Ok((object, _)) => return Ok(object),
                // The object is empty, and the trouble has passed.
                Err(failure) if failure.is_past_the_end() => self.client.send(request).await?,
                Err(failure) => return Err(failure),
            },
            reply => reply?,
        };
        Ok(describe(key, reply.content_length, reply.e_tag, reply.last_modified))
    }

    async fn delete_object(&self, key: &str) -> Result<(), Failure> {
        let request =
            |s3: aws_sdk_s3::Client, _| s3.delete_object().bucket(&self.bucket).key(self.full_key(key)).send();
        self.client.send(request).await.map(drop)
    }

    /// The objects whose keys begin with `prefix` and sort after `after`, probe objects included.
    async fn list_prefix(&self, prefix: &str, after: &str) -> Result<Vec<Object>, Failure> {
        let mut objects = Vec::new();
        let mut next_page = None;
        loop {
            let request = |s3: aws_sdk_s3::Client, _| {
                s3.list_objects_v2()
                    .bucket(&self.bucket)
                    .prefix(self.full_key(prefix))
                    .set_start_after((!after.is_empty()).then(|| self.full_key(after)))
                    // XML cannot carry every character that a key can.
                    .encoding_type(EncodingType::Url)
                    .set_continuation_token(next_page.clone())
                    .send()
            };
            let page = self.client.send(request).await?;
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
            next_page = following_page(next_page.as_deref(), page.next_continuation_token)?;
            if next_page.is_none() {
                return Ok(objects);
            }
        }
    }
}

#[async_trait]
impl Storage for S3Storage {
    fn location(&self) -> &Location {
        &self.location
    }

    async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error> {
        self.list_prefix(&with_slash(dir), after).await.map(finished_in_order).map_err(self.failed("list", dir))
    }

    async fn folders_in(&self, dir: &str) -> Result<Vec<String>, Error> {
        let prefix = self.full_key(&with_slash(dir));
        let mut folders = Vec::new();
        let mut next_page = None;
        loop {
            let request = |s3: aws_sdk_s3::Client, _| {
                let list = s3.list_objects_v2().bucket(&self.bucket).prefix(&prefix).delimiter("/");
                list.set_continuation_token(next_page.clone()).send()
            };
            let page = self.client.send(request).await.map_err(self.failed("list", dir))?;
            let names = page.common_prefixes().iter().filter_map(|folder| folder.prefix()?.strip_prefix(&prefix));
            folders.extend(names.map(|name| name.trim_end_matches('/').to_owned()));
            next_page =
                following_page(next_page.as_deref(), page.next_continuation_token).map_err(self.failed("list", dir))?;
            if next_page.is_none() {
                folders.sort();
                return Ok(folders);
            }
        }
    }

    async fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        match self.head_object(key).await.map_err(self.failed("read", key)) {
            Ok(object) => Ok(Some(object)),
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
        let version = self.upload(write, body).await.map_err(|error| match write.expect {
            // AWS answers 404, and not 412, where the expected object is gone.
            Expect::Version(_) if error.kind == ErrorKind::NotFound => Error::changed(self.location.join(write.key)),
            _ => error,
        })?;
        Ok(Object { key: write.key.to_owned(), len, version, modified: SystemTime::now() })
    }

    async fn delete(&self, key: &str) -> Result<(), Error> {
        self.delete_object(key).await.map_err(self.failed("delete", key))
    }

    async fn discard(&self, unfinished: Unfinished<'_>) -> Result<(), Error> {
        self.abort_abandoned().await?;
        match unfinished {
            Unfinished::Of(_) => Ok(()),
            Unfinished::OlderThan(age) => self.delete_old_probes(age).await,
        }
    }

    async fn check_writable(&self) -> Result<(), Error> {
        self.etag_form().await.map(drop)
    }

    fn min_base_len(&self) -> u64 {
        parts::MIN_PART_LEN
    }

    async fn keeps_versions(&self) -> bool {
        self.may_be_versioned().await
    }
}

/// A KMS key always holds, so that tables which remember one are never rewritten without it.
fn encryption(access: &Access) -> Option<ServerSideEncryption> {
    match (access.encryption, &access.kms_key) {
        (Some(Encryption::DualLayerKms), _) => Some(ServerSideEncryption::AwsKmsDsse),
        (Some(Encryption::Kms), _) | (_, Some(_)) => Some(ServerSideEncryption::AwsKms),
        (Some(Encryption::Aes256), None) => Some(ServerSideEncryption::Aes256),
        (None, None) => None,
    }
}

/// The token for a listing's next page, if there is one. A store that ignores the token would be listed for ever.
fn following_page(sent: Option<&str>, received: Option<String>) -> Result<Option<String>, Failure> {
    match received.filter(|token| !token.is_empty()) {
        Some(token) if sent == Some(&token) => Err(Failure::Settings("the store repeats a page of the listing".into())),
        token => Ok(token),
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
