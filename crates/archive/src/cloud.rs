//! Reads Google Cloud Storage and Azure's storage, through `object_store`. howdah writes to neither.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};

use crate::error::{Error, ErrorKind};
use crate::location::Location;
use crate::storage::{Body, Depth, Object, Page, Pages, Storage, Unfinished, Version, Write, finished_in_order};

/// The library's default would keep a person waiting for three minutes at a mistyped address.
const RETRY_TIME: Duration = Duration::from_secs(20);
const MAX_RETRIES: usize = 5;

pub(crate) struct CloudStorage {
    pub location: Location,
    pub prefix: String,
    pub client: Arc<dyn ObjectStore>,
}

/// Makes the client of a bucket or a container, with the credentials and the address that the environment gives.
pub(crate) fn client(store: &str) -> Result<Arc<dyn ObjectStore>, Error> {
    let retry = RetryConfig { max_retries: MAX_RETRIES, retry_timeout: RETRY_TIME, ..RetryConfig::default() };
    let built = if store.starts_with("gs:") {
        GoogleCloudStorageBuilder::from_env()
            .with_url(store)
            .with_retry(retry)
            .build()
            .map(|client| Arc::new(client) as _)
    } else {
        MicrosoftAzureBuilder::from_env().with_url(store).with_retry(retry).build().map(|client| Arc::new(client) as _)
    };
    built.map_err(|cause| Error::new(ErrorKind::Refused, format!("cannot use {store}: {cause}")))
}

impl CloudStorage {
    fn path(&self, key: &str) -> Result<Path, Error> {
        let path = [&self.prefix, key].join("/");
        Path::parse(path.trim_matches('/')).map_err(|cause| self.failure(key, &cause.into()))
    }

    fn key(&self, path: &Path) -> String {
        path.as_ref().strip_prefix(&self.prefix).unwrap_or_default().trim_start_matches('/').to_owned()
    }

    fn object(&self, meta: ObjectMeta) -> Object {
        // Azure quotes a tag in a header, but not in a listing.
        let tag = meta.e_tag.map_or_else(|| meta.last_modified.to_rfc3339(), |tag| tag.replace('"', ""));
        Object {
            key: self.key(&meta.location),
            len: meta.size,
            version: Version(tag),
            modified: meta.last_modified.into(),
        }
    }

    fn failure(&self, key: &str, cause: &object_store::Error) -> Error {
        let kind = match cause {
            object_store::Error::NotFound { .. } => ErrorKind::NotFound,
            object_store::Error::PermissionDenied { .. } => ErrorKind::Denied,
            object_store::Error::Generic { .. } => ErrorKind::Transient,
            _ => ErrorKind::Refused,
        };
        // The library quotes the address of its request, whose query may be a shared access signature.
        let text = cause.to_string();
        let words: Vec<_> = text.split_whitespace().map(|word| word.split('?').next().unwrap_or_default()).collect();
        Error::new(kind, format!("cannot read {}: {}", self.location.join(key), words.join(" ")))
    }

    fn read_only(&self) -> Error {
        let message = format!("cannot write to {}: howdah only reads gs:// and abfss://", self.location);
        Error::new(ErrorKind::Refused, message)
    }
}

#[async_trait]
impl Storage for CloudStorage {
    fn location(&self) -> &Location {
        &self.location
    }

    async fn list(&self, dir: &str, after: &str) -> Result<Vec<Object>, Error> {
        let listed: Result<Vec<_>, _> =
            self.client.list(Some(&self.path(dir)?)).map_ok(|meta| self.object(meta)).try_collect().await;
        let all = finished_in_order(listed.map_err(|cause| self.failure(dir, &cause))?);
        // Hadoop's connectors mark each directory with an empty object, whose slash the library removes.
        let is_directory = |object: &Object| {
            let below = format!("{}/", object.key);
            let next = all.get(all.partition_point(|other| other.key < below));
            object.len == 0 && (object.key == dir || next.is_some_and(|next| next.key.starts_with(&below)))
        };
        Ok(all.iter().filter(|object| *object.key > *after && !is_directory(object)).cloned().collect())
    }

    fn pages(&self, dir: &str, after: &str, depth: Depth) -> Pages<'_> {
        let (dir, after) = (dir.to_owned(), after.to_owned());
        let only_page = async move {
            let mut objects = self.list(&dir, &after).await?;
            objects
                .retain(|object| depth == Depth::All || !object.key[dir.len()..].trim_start_matches('/').contains('/'));
            Ok(Page::last(objects))
        };
        stream::once(only_page).boxed()
    }

    async fn folders_in(&self, dir: &str) -> Result<Vec<String>, Error> {
        let listed = self.client.list_with_delimiter(Some(&self.path(dir)?)).await;
        let folders = listed.map_err(|cause| self.failure(dir, &cause))?.common_prefixes;
        let mut names: Vec<String> = folders.iter().filter_map(Path::filename).map(str::to_owned).collect();
        names.sort();
        Ok(names)
    }

    async fn head(&self, key: &str) -> Result<Option<Object>, Error> {
        match self.client.head(&self.path(key)?).await {
            Ok(meta) => Ok(Some(self.object(meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(self.failure(key, &cause)),
        }
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<(Object, Bytes), Error> {
        let wanted =
            if range.end == u64::MAX { GetRange::Offset(range.start) } else { GetRange::Bounded(range.clone()) };
        let path = self.path(key)?;
        let read = async {
            let found = self.client.get_opts(&path, GetOptions::new().with_range(Some(wanted))).await?;
            Ok((self.object(found.meta.clone()), found.bytes().await?))
        };
        match read.await {
            Err(cause @ object_store::Error::NotFound { .. }) => Err(self.failure(key, &cause)),
            // A store refuses a range that holds no byte of the object.
            Err(cause) => match self.head(key).await? {
                Some(object) if range.start >= object.len.min(range.end) => Ok((object, Bytes::new())),
                _ => Err(self.failure(key, &cause)),
            },
            Ok(found) => Ok(found),
        }
    }

    async fn write(&self, _: Write<'_>, _: &mut dyn Body) -> Result<Object, Error> {
        Err(self.read_only())
    }

    async fn delete(&self, _: &str) -> Result<(), Error> {
        Err(self.read_only())
    }

    async fn discard(&self, _: Unfinished<'_>) -> Result<(), Error> {
        Err(self.read_only())
    }
}
