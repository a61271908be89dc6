//! A storage in S3, or in a store that speaks its protocol.
//!
//! `client.rs` sends requests and retries them, and `bucket.rs` builds the simple operations on that. `upload.rs` makes
//! the writes, once `conditions.rs` has shown that the store honours conditional ones.

mod abandoned;
mod bucket;
mod client;
mod conditions;
mod failure;
mod journal;
mod parts;
mod progress;
mod settings;
mod startup;
mod upload;
mod versioning;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use clock::Clock;

use self::bucket::{Bucket, with_slash};
use self::journal::Journal;
pub(crate) use self::settings::S3Settings;
pub use self::settings::{AwsKeys, Encryption};
pub use self::startup::StartupRetries;
use self::upload::Uploader;
use crate::error::{Error, ErrorKind};
use crate::location::Location;
use crate::storage::{Body, Expect, Object, Storage, Unfinished, Write, finished_in_order};

pub(crate) struct S3Storage {
    bucket: Arc<Bucket>,
    uploader: Uploader,
    clock: Clock,
}

impl S3Storage {
    pub fn new(bucket: &str, prefix: &str, settings: S3Settings) -> Self {
        let clock = settings.clock.clone();
        let journal = Journal::new(settings.data_dir.clone());
        let bucket = Arc::new(Bucket::new(bucket, prefix, settings));
        Self { uploader: Uploader::new(bucket.clone(), journal, clock.clone()), bucket, clock }
    }
}

#[async_trait]
impl Storage for S3Storage {
    fn location(&self) -> &Location {
        &self.bucket.location
    }

    async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error> {
        let listed = self.bucket.list_prefix(&with_slash(dir), after).await;
        listed.map(finished_in_order).map_err(self.bucket.failed("list", dir))
    }

    async fn folders_in(&self, dir: &str) -> Result<Vec<String>, Error> {
        self.bucket.folders_in(dir).await
    }

    async fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        self.bucket.head(key).await
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<(Object, Bytes), Error> {
        self.bucket.read(key, range).await
    }

    async fn write(&self, write: Write<'_>, body: &mut dyn Body) -> Result<Object, Error> {
        let len = write.base.map_or(0, |base| base.len) + body.remaining();
        let version = self.uploader.upload(write, body).await.map_err(|error| match write.expect {
            // AWS answers 404, and not 412, if the expected object is gone.
            Expect::Version(_) if error.kind == ErrorKind::NotFound => Error::changed(self.location().join(write.key)),
            _ => error,
        })?;
        Ok(Object { key: write.key.to_owned(), len, version, modified: self.clock.now().into() })
    }

    async fn delete(&self, key: &str) -> Result<(), Error> {
        self.bucket.delete_object(key).await.map_err(self.bucket.failed("delete", key))
    }

    async fn discard(&self, unfinished: Unfinished<'_>) -> Result<(), Error> {
        self.uploader.abort_abandoned().await?;
        match unfinished {
            Unfinished::Of(_) => Ok(()),
            Unfinished::OlderThan(age) => {
                conditions::delete_old_probes(&self.bucket, age, self.clock.now().into()).await
            }
        }
    }

    async fn check_writable(&self) -> Result<(), Error> {
        self.uploader.etag_form().await.map(drop)
    }

    fn min_base_len(&self) -> u64 {
        parts::MIN_PART_LEN
    }

    async fn keeps_versions(&self) -> bool {
        let Bucket { versioning, client, name, location, .. } = &*self.bucket;
        versioning.may_be_enabled(client, name, location).await
    }
}
