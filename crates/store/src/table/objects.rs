//! An archive's [`Storage`] as the `ObjectStore` that the Delta and Parquet libraries ask for.
//!
//! Their own stores would need credentials, encryption and endpoints set up a second time, and the
//! one for local files never syncs.

use std::fmt;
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

#[derive(Clone)]
pub(crate) struct Objects(pub Arc<dyn Storage>);

#[async_trait]
impl ObjectStore for Objects {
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
        match self.0.put(path.as_ref(), expect, payload.into()).await {
            Ok(object) => Ok(PutResult { e_tag: Some(object.version.0), version: None }),
            Err(error) if error.kind == ErrorKind::Conflict && expect == Expect::Absent => {
                Err(Error::AlreadyExists { path: path.to_string(), source: error.into() })
            }
            Err(error) => Err(convert(path, error)),
        }
    }

    async fn put_multipart_opts(&self, path: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(BufferedUpload { objects: self.clone(), path: path.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let failed = |error| convert(path, error);
        let range = match options.range.clone() {
            _ if options.head => 0..0,
            None => 0..u64::MAX,
            Some(GetRange::Bounded(range)) => range,
            Some(GetRange::Offset(start)) => start..u64::MAX,
            Some(GetRange::Suffix(len)) => self.head(path).await?.size.saturating_sub(len)..u64::MAX,
        };
        let start = range.start;
        let (object, bytes) = self.0.read(path.as_ref(), range).await.map_err(failed)?;
        let (meta, range) = (describe(object)?, start..start + bytes.len() as u64);
        options.check_preconditions(&meta)?;
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Attributes::default() })
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let storage = self.0.clone();
        let delete = move |path: Path| {
            let storage = storage.clone();
            async move { storage.delete(path.as_ref()).await.map_err(|error| convert(&path, error)).map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, dir: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(dir, &Path::default())
    }

    fn list_with_offset(&self, dir: Option<&Path>, after: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        let (storage, dir, after) = (self.0.clone(), dir.cloned().unwrap_or_default(), after.clone());
        let listing =
            async move { storage.list(dir.as_ref(), after.as_ref()).await.map_err(|error| convert(&dir, error)) };
        listing.map_ok(|objects| stream::iter(objects).map(describe)).try_flatten_stream().boxed()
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

/// Only checkpoints of large tables are written in parts, and they fit in memory.
#[derive(Debug)]
struct BufferedUpload {
    objects: Objects,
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
        self.objects.put(&self.path, self.parts.drain(..).collect()).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.clear();
        Ok(())
    }
}

fn describe(object: Object) -> Result<ObjectMeta> {
    Ok(ObjectMeta {
        location: Path::parse(object.key)?,
        last_modified: object.modified.into(),
        size: object.len,
        e_tag: Some(object.version.0),
        version: None,
    })
}

fn convert(path: &Path, error: archive::Error) -> Error {
    match error.kind {
        ErrorKind::NotFound => Error::NotFound { path: path.to_string(), source: error.into() },
        ErrorKind::Conflict => Error::Precondition { path: path.to_string(), source: error.into() },
        _ => Error::Generic { store: "archive", source: error.into() },
    }
}

impl fmt::Display for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.location().fmt(f)
    }
}

impl fmt::Debug for Objects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
