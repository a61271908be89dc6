//! Checks that the archive allows each kind of request that howdah makes.

use archive::{ErrorKind, Expect, Location, Object, Storage, Write, layout};
use bytes::Bytes;
use clock::Clock;
use control::ServerState;

use super::failure::Failure;
use crate::node::NodeConfig;

const PROBE_TEXT: Bytes = Bytes::from_static(b"howdah doctor\n");

pub async fn check(node: &NodeConfig, clock: &Clock) -> Result<String, Failure> {
    let cluster = node.cluster_folder()?;
    let storage = node.access(clock)?.storage(&cluster)?;
    let verdict = try_requests(&*storage, &cluster, &node.hostname()).await?;
    check_running_server(node, cluster)?;
    Ok(verdict)
}

/// Writes, copies, lists, reads and deletes. The keys are the same at every run, so that a role that may not delete
/// leaves only two objects for each host.
async fn try_requests(storage: &dyn Storage, cluster: &Location, host: &str) -> Result<String, Failure> {
    storage.check_writable().await?;
    let key = format!("{}/{host}.put", layout::DOCTOR);
    let copy_key = format!("{}/{host}.copy", layout::DOCTOR);
    let object = storage.put(&key, Expect::Anything, PROBE_TEXT).await?;
    let is_consistent = copy_and_read_back(storage, &object, &copy_key).await;
    let deleted = storage.delete(&copy_key).await.and(storage.delete(&key).await);
    if !is_consistent? {
        return Err(Failure::InconsistentStore(cluster.clone()));
    }
    match deleted {
        Ok(()) => Ok(format!("{cluster} allows conditional writing, copying, listing, reading and deleting")),
        Err(error) if error.kind == ErrorKind::Denied => {
            Ok(format!("{cluster} allows all but deleting, so old table files will stay; grant s3:DeleteObject"))
        }
        Err(error) => Err(error.into()),
    }
}

/// Returns whether the copy is listed at once, and has the right content.
async fn copy_and_read_back(storage: &dyn Storage, object: &Object, key: &str) -> Result<bool, archive::Error> {
    storage.write(Write { key, expect: Expect::Anything, base: Some(object) }, &mut Bytes::new()).await?;
    let is_listed = storage.list(layout::DOCTOR, "").await?.iter().any(|listed| listed.key == key);
    Ok(is_listed && storage.read(key, 0..u64::MAX).await?.1 == PROBE_TEXT)
}

/// A running server keeps the archive that it started with, so it misses a change of the settings.
fn check_running_server(node: &NodeConfig, named: Location) -> Result<(), Failure> {
    let data_dir = node.data_dir()?;
    let Some(server) = ServerState::load(data_dir)? else { return Ok(()) };
    let used = server.cluster_folder();
    if node.archive.is_some() && used != named && control::data_dir::is_running(data_dir) {
        return Err(Failure::StaleServer { named, used });
    }
    Ok(())
}
