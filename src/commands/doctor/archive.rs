//! Whether the archive allows each kind of request that howdah makes.

use anyhow::ensure;
use archive::{ErrorKind, Expect, Write};
use bytes::Bytes;

use crate::settings::Common;

const DIR: &str = ".howdah/doctor";
const TEXT: Bytes = Bytes::from_static(b"howdah doctor\n");

/// Its keys are the same each time, so that a role that may not delete leaves no more than two.
pub async fn check(common: &Common) -> anyhow::Result<String> {
    let place = common.cluster()?.1;
    let storage = common.access()?.storage(&place)?;
    storage.check_writable().await?;
    let [key, copy] = ["put", "copy"].map(|kind| format!("{DIR}/{}.{kind}", common.hostname()));
    let object = storage.put(&key, Expect::Anything, TEXT).await?;
    let tried = async {
        storage.write(Write { key: &copy, expect: Expect::Anything, base: Some(&object) }, &mut Bytes::new()).await?;
        let is_listed = storage.list(DIR, "").await?.iter().any(|listed| listed.key == copy);
        ensure!(
            is_listed && storage.read(&copy, 0..u64::MAX).await?.1 == TEXT,
            "{place} does not give back what was just written; use a store with strong consistency"
        );
        Ok(())
    };
    let tried = tried.await;
    let deleted = storage.delete(&copy).await.and(storage.delete(&key).await);
    tried?;
    match deleted {
        Ok(()) => Ok(format!("{place} allows conditional writing, copying, listing, reading and deleting")),
        Err(error) if error.kind == ErrorKind::Denied => {
            Ok(format!("{place} allows all but deleting, so old table files will stay; grant s3:DeleteObject"))
        }
        Err(error) => Err(error.into()),
    }
}
