//! The metrics of each cluster of the archive.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use archive::Location;
use history::Error;
use store::Store;

use crate::AppState;

/// Below a cluster's folder.
pub const TABLES: &str = "metrics";
const FRESH_FOR: Duration = Duration::from_secs(10);
const MAX_VIEWS: usize = 16;

/// Other clusters' tables, opened when they are first asked for, with when each was last refreshed.
#[derive(Default)]
pub struct Views(Mutex<HashMap<String, (Arc<Store>, Instant)>>);

impl AppState {
    /// Its folder in the archive. A name from a request is taken only if the archive has it.
    pub(crate) async fn folder_of(&self, cluster: &str) -> Result<Location, Error> {
        let settings = self.history.settings();
        let is_known = settings.cluster.as_deref() == Some(cluster) || self.history.known().clusters.contains(cluster);
        let is_listed = async || {
            Ok::<_, Error>(
                settings.access.storage(&settings.archive)?.folders().await?.iter().any(|folder| folder == cluster),
            )
        };
        if is_known || is_listed().await? {
            return Ok(settings.archive.join(cluster));
        }
        Err(Error::Unknown(format!("the archive has no cluster {cluster}")))
    }

    /// `None` if the cluster has recorded no metrics.
    pub(crate) async fn store_of(&self, cluster: &str) -> Result<Option<Arc<Store>>, Error> {
        if let Some(collector) =
            self.collector.as_ref().filter(|_| self.history.settings().cluster.as_deref() == Some(cluster))
        {
            collector.store.catch_up().await;
            return Ok(Some(collector.store.clone()));
        }
        let views = || self.views.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = views().get(cluster).cloned();
        let store = match known {
            Some((store, refreshed)) if refreshed.elapsed() < FRESH_FOR => return Ok(Some(store)),
            Some((store, _)) => store.refresh().await.map(|()| store).map_err(unreadable)?,
            None => {
                let storage = self.history.settings().access.storage(&self.folder_of(cluster).await?.join(TABLES))?;
                if !Store::exists_in(&*storage).await.map_err(unreadable)? {
                    return Ok(None);
                }
                Arc::new(Store::view(storage, self.budget.clone()).await.map_err(unreadable)?)
            }
        };
        let mut views = views();
        let oldest = views.iter().min_by_key(|(_, (_, refreshed))| *refreshed).map(|(name, _)| name.clone());
        oldest.filter(|_| views.len() >= MAX_VIEWS).map(|name| views.remove(&name));
        views.insert(cluster.to_owned(), (store.clone(), Instant::now()));
        Ok(Some(store))
    }

    /// The one that is `asked` for, or else the server's own.
    pub(crate) fn cluster<'a>(&'a self, asked: Option<&'a str>) -> Result<&'a str, Error> {
        let chosen = asked.or(self.history.settings().cluster.as_deref());
        chosen.ok_or_else(|| Error::BadRequest("this server reads several clusters; choose one with --cluster".into()))
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is given to map_err")]
pub(crate) fn unreadable(error: store::Error) -> Error {
    Error::Unreadable(error.to_string())
}
