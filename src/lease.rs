//! Sees that some node ships an event log directory in HDFS.
//!
//! The NameNodes' hosts ship such a directory, but only if Spark is configured on them, and often it is not. So
//! whoever ships one renews a lease on it in the archive. The other nodes that know the directory watch the lease,
//! and one of them takes it if nobody holds it. Two shippers at once do no harm, so a lease need not be exclusive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use archive::note::{self, Note};
use archive::{Access, Error, ErrorKind, Expect, Location, Storage};
use serde::{Deserialize, Serialize};
use shipper::Route;

const FOLDER: &str = "leases";
const RENEWAL_INTERVAL: Duration = Duration::from_mins(10);
/// Two renewals may fail before another node takes over.
const LIFETIME: Duration = Duration::from_mins(30);

/// The lease on one route, as one host sees it.
pub struct Lease {
    storage: Arc<dyn Storage>,
    key: String,
    own: Holder,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Holder {
    host: String,
    source: String,
}

impl Lease {
    pub fn new(route: &Route, cluster: &Location, access: &Access, host: String) -> Result<Self, Error> {
        let own = Holder { host, source: route.origin.to_string() };
        Ok(Self { storage: access.storage(&cluster.join(FOLDER))?, key: format!("{}.json", route.name()), own })
    }

    /// Renews the lease for ever. The mirror tells of an archive that cannot be written.
    pub async fn hold(self) -> Infallible {
        loop {
            self.write(Expect::Anything).await.unwrap_or_else(|error| tracing::debug!("{error}"));
            tokio::time::sleep(RENEWAL_INTERVAL).await;
        }
    }

    /// Returns once this host holds the lease. The NameNodes' hosts get a `head_start` to take it.
    pub async fn acquire(self, head_start: Duration) {
        // This host may have held it before a restart.
        if self.is_own().await.unwrap_or(false) {
            return;
        }
        tokio::time::sleep(head_start).await;
        loop {
            match self.try_acquire(SystemTime::now()).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(error) => tracing::warn!("cannot tell whether another node ships {}: {error}", self.own.source),
            }
            tokio::time::sleep(RENEWAL_INTERVAL).await;
        }
    }

    async fn is_own(&self) -> Result<bool, Error> {
        let Some((_, bytes)) = self.storage.get(&self.key).await? else { return Ok(false) };
        let holder = note::decode::<Holder>(&bytes, &self.storage.location().join(&self.key))?;
        Ok(matches!(holder, Note::Sound(holder) if holder == self.own))
    }

    async fn try_acquire(&self, now: SystemTime) -> Result<bool, Error> {
        let lease = self.storage.head(&self.key).await?;
        let expect = match &lease {
            None => Expect::Absent,
            Some(lease) if lease.modified + LIFETIME < now => Expect::Version(&lease.version),
            Some(_) => return self.is_own().await,
        };
        match self.write(expect).await {
            Err(error) if error.kind == ErrorKind::Conflict => self.is_own().await,
            written => written.map(|()| true),
        }
    }

    async fn write(&self, expect: Expect<'_>) -> Result<(), Error> {
        let bytes = note::encode(&self.own).map_err(|cause| Error::io("encode a lease", &cause))?;
        self.storage.put(&self.key, expect, bytes.into()).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use shipper::Origin;

    use super::*;

    #[tokio::test]
    async fn one_host_takes_a_lease_and_another_only_once_it_has_run_out() {
        let dir = tempfile::tempdir().unwrap();
        let cluster = Location::Local(dir.path().to_owned());
        let route =
            Route { origin: Origin::Directory("hdfs:///events".parse().unwrap()), destination: cluster.clone() };
        let [a, b] = ["a", "b"].map(|host| Lease::new(&route, &cluster, &Access::default(), host.into()).unwrap());
        let now = SystemTime::now();
        assert!(a.try_acquire(now).await.unwrap());
        assert!(!b.try_acquire(now + 2 * RENEWAL_INTERVAL).await.unwrap());
        assert!(a.try_acquire(now).await.unwrap());
        assert!(b.try_acquire(now + LIFETIME + RENEWAL_INTERVAL).await.unwrap());
        assert!(!a.is_own().await.unwrap());
    }
}
