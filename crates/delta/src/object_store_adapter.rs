//! Presents an archive's [`Storage`] as the [`ObjectStore`] that the Delta library requires.
//!
//! The library's own stores would need credentials, encryption and endpoints set up a second time, and its store for
//! local files never syncs.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use archive::{ErrorKind, Expect, Object, Storage, Version};
use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Attributes, CopyOptions, Error, GetOptions, GetRange, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};

use parking_lot::Mutex;

use crate::log::Mode;
use crate::log_copies::LogCopies;

#[derive(Clone)]
pub(crate) struct StorageAdapter {
    storage: Arc<dyn Storage>,
    pub copies: Arc<LogCopies>,
    /// The checkpoint that was read last. Delta reads it in a dozen consecutive pieces, and each would be a request.
    checkpoint: Arc<Mutex<Option<(Object, Bytes)>>>,
}

impl StorageAdapter {
    pub fn new(storage: Arc<dyn Storage>, mode: Mode) -> Self {
        Self { copies: Arc::new(LogCopies::new(storage.clone(), mode)), storage, checkpoint: Arc::default() }
    }

    /// Drops the cached checkpoint, so that the next read sees a file that the operator has restored.
    pub fn clear_cache(&self) {
        *self.checkpoint.lock() = None;
    }

    async fn read(&self, key: &str, range: Range<u64>) -> Result<(Object, Bytes), archive::Error> {
        let is_checkpoint = key.ends_with(".checkpoint.parquet");
        let mut whole_file = self.checkpoint.lock().clone().filter(|(object, _)| object.key == key);
        if whole_file.is_none() {
            whole_file = self.copies.read(key).await?;
        }
        let (object, bytes) = match whole_file {
            Some(whole_file) => whole_file,
            None if is_checkpoint => self.storage.read(key, 0..u64::MAX).await?,
            None => return self.storage.read(key, range).await,
        };
        if is_checkpoint {
            *self.checkpoint.lock() = Some((object.clone(), bytes.clone()));
        }
        let end = range.end.min(bytes.len() as u64) as usize;
        let start = range.start.min(end as u64) as usize;
        Ok((object, bytes.slice(start..end)))
    }
}

#[async_trait]
impl ObjectStore for StorageAdapter {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let expected;
        let expect = match options.mode {
            PutMode::Overwrite => Expect::Anything,
            PutMode::Create => Expect::Absent,
            PutMode::Update(update) => {
                expected = Version(update.e_tag.unwrap_or_default());
                Expect::Version(&expected)
            }
        };
        let bytes = Bytes::from(payload);
        match self.storage.put(path.as_ref(), expect, bytes.clone()).await {
            Ok(object) => {
                self.copies.write(path.as_ref(), &bytes).await.map_err(|error| object_store_error(path, error))?;
                Ok(PutResult { e_tag: Some(object.version.0), version: None })
            }
            Err(error) if error.kind == ErrorKind::Conflict && expect == Expect::Absent => {
                Err(Error::AlreadyExists { path: path.to_string(), source: error.into() })
            }
            Err(error) => Err(object_store_error(path, error)),
        }
    }

    async fn put_multipart_opts(&self, path: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(BufferedUpload { adapter: self.clone(), path: path.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let failed = |error| object_store_error(path, error);
        let range = match options.range.clone() {
            _ if options.head => 0..0,
            None => 0..u64::MAX,
            Some(GetRange::Bounded(range)) => range,
            Some(GetRange::Offset(start)) => start..u64::MAX,
            Some(GetRange::Suffix(len)) => self.head(path).await?.size.saturating_sub(len)..u64::MAX,
        };
        let start = range.start;
        let (object, bytes) = self.read(path.as_ref(), range).await.map_err(failed)?;
        let meta = object_meta(object)?;
        let range = start..start + bytes.len() as u64;
        options.check_preconditions(&meta)?;
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Attributes::default() })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let adapter = self.clone();
        let delete = move |path: Path| {
            let Self { storage, copies, .. } = adapter.clone();
            async move {
                let both = copies.delete(path.as_ref()).and_then(|()| storage.delete(path.as_ref()));
                both.await.map_err(|error| object_store_error(&path, error)).map(|()| path)
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, dir: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(dir, &Path::default())
    }

    fn list_with_offset(&self, dir: Option<&Path>, after: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        let copies = self.copies.clone();
        let dir = dir.cloned().unwrap_or_default();
        let after = after.clone();
        let listing = async move {
            copies.list(dir.as_ref(), after.as_ref()).await.map_err(|error| object_store_error(&dir, error))
        };
        listing.map_ok(|objects| stream::iter(objects).map(object_meta)).try_flatten_stream().boxed()
    }

    async fn list_with_delimiter(&self, dir: Option<&Path>) -> Result<ListResult> {
        let depth = dir.map_or(0, |dir| dir.parts().count()) + 1;
        let all: Vec<ObjectMeta> = self.list(dir).try_collect().await?;
        let (objects, deeper): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|meta| meta.location.parts().count() == depth);
        let mut common_prefixes: Vec<Path> =
            deeper.iter().map(|meta| meta.location.parts().take(depth).collect()).collect();
        common_prefixes.dedup();
        Ok(ListResult { common_prefixes, objects })
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        Err(Error::NotSupported { source: "tables are committed by conditional writes and never copy".into() })
    }
}

/// Collects the parts of an upload and writes them at once. Only the checkpoints of large tables come in parts, and
/// they fit in memory.
#[derive(Debug)]
struct BufferedUpload {
    adapter: StorageAdapter,
    path: Path,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for BufferedUpload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.parts.extend(part);
        futures::future::ok(()).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        self.adapter.put(&self.path, self.parts.drain(..).collect()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.clear();
        Ok(())
    }
}

fn object_meta(object: Object) -> Result<ObjectMeta> {
    Ok(ObjectMeta {
        location: Path::parse(object.key)?,
        last_modified: object.modified.into(),
        size: object.len,
        e_tag: Some(object.version.0),
        version: None,
    })
}

fn object_store_error(path: &Path, error: archive::Error) -> Error {
    match error.kind {
        ErrorKind::NotFound => Error::NotFound { path: path.to_string(), source: error.into() },
        ErrorKind::Conflict => Error::Precondition { path: path.to_string(), source: error.into() },
        _ => Error::Generic { store: "archive", source: error.into() },
    }
}

impl fmt::Display for StorageAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.storage.location().fmt(f)
    }
}

impl fmt::Debug for StorageAdapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
