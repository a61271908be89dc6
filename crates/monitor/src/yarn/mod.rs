//! YARN's applications, from the ResourceManager into the archive. The ResourceManager forgets all
//! but its last thousand, and all of them with the cluster.

mod shelf;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use archive::{Error, ErrorKind, Storage};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde_json::value::RawValue;
pub use shelf::{Application, Summary, read, read_all};
use tokio::time::Instant;

use crate::{Http, HttpError};

/// The folder below a cluster's.
pub const FOLDER: &str = "yarn";
const UNFINISHED: &str = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING";
const ENDED: &str = "FINISHED,FAILED,KILLED";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_LEN: usize = 128 * 1024 * 1024;
/// An application's use of resources still grows while its last containers are released.
const OVERLAP_MS: i64 = 60_000;
/// A running application's figures change at every look, and each write costs money.
const RUNNING_REWRITTEN_AFTER: Duration = Duration::from_mins(5);

/// Records one ResourceManager's applications. Several recorders at once do no harm.
pub struct Recorder {
    url: Url,
    http: Http,
    storage: Arc<dyn Storage>,
    /// It was named, or has answered. Its silence is then a fault.
    pub is_expected: bool,
    /// Those of the last look, as they were written and when.
    recorded: HashMap<String, (Summary, Instant)>,
    ended_since_ms: i64,
}

#[derive(Deserialize)]
struct Reply {
    apps: Option<Apps>,
}

#[derive(Deserialize)]
struct Apps {
    #[serde(default)]
    app: Vec<Box<RawValue>>,
}

impl Recorder {
    /// `url` is any address of the ResourceManager's pages, and `storage` is at [`FOLDER`].
    pub fn new(url: Url, http: Http, storage: Arc<dyn Storage>) -> Self {
        Self { url, http, storage, is_expected: false, recorded: HashMap::new(), ended_since_ms: 0 }
    }

    /// Has the next [`Self::record`] compare all applications with the archive.
    pub fn forget(&mut self) {
        (self.recorded, self.ended_since_ms) = (HashMap::new(), 0);
    }

    /// Writes what has changed since the last call.
    pub async fn record(&mut self) -> Result<(), Error> {
        let Some(applications) = self.look().await? else { return Ok(()) };
        let (now, mut recorded, mut due) = (Instant::now(), HashMap::new(), Vec::new());
        for application in applications {
            let summary = &application.summary;
            let known = self.recorded.get(&summary.id).filter(|(known, at)| {
                let is_lately = known.state == summary.state && now - *at < RUNNING_REWRITTEN_AFTER;
                if summary.has_ended() { known == summary } else { is_lately }
            });
            recorded.insert(summary.id.clone(), known.cloned().unwrap_or_else(|| (summary.clone(), now)));
            due.extend(known.is_none().then_some(application));
        }
        shelf::store(&*self.storage, due).await?;
        let newest_end_ms = recorded.values().map(|(summary, _)| summary.finished_time).max().unwrap_or(0);
        (self.recorded, self.ended_since_ms) = (recorded, self.ended_since_ms.max(newest_end_ms - OVERLAP_MS));
        Ok(())
    }

    /// All that the ResourceManager knows now. `None` if it is a standby, or none is expected and none runs.
    pub async fn look(&mut self) -> Result<Option<Vec<Application>>, Error> {
        // In this order, one that ends in between is seen twice and not missed.
        let both = async { Ok([self.fetch(UNFINISHED, 0).await?, self.fetch(ENDED, self.ended_since_ms).await?]) };
        let lists = both.await;
        self.is_expected |= lists.is_ok();
        match lists {
            Ok(lists) => Ok(Some(lists.into_iter().flatten().collect())),
            Err(HttpError::Refused) if !self.is_expected => Ok(None),
            Err(HttpError::Status(StatusCode::TEMPORARY_REDIRECT)) => Ok(None),
            Err(cause) => {
                Err(Error::new(ErrorKind::Transient, format!("cannot list the applications of {}: {cause}", self.url)))
            }
        }
    }

    /// The ids of those `applications` that the archive lacks, or whose end it lacks.
    pub async fn missing(&self, applications: &[Application]) -> Result<Vec<String>, Error> {
        let mut has_ended = HashMap::new();
        read_all(&*self.storage, |stored| {
            has_ended.insert(stored.summary.id.clone(), stored.summary.has_ended());
        })
        .await?;
        let is_missing =
            |summary: &&Summary| has_ended.get(&summary.id).is_none_or(|has_ended| summary.has_ended() && !has_ended);
        Ok(applications
            .iter()
            .map(|application| &application.summary)
            .filter(is_missing)
            .map(|summary| summary.id.clone())
            .collect())
    }

    async fn fetch(&self, states: &str, ended_since_ms: i64) -> Result<Vec<Application>, HttpError> {
        let mut url = self.url.clone();
        url.set_path("/ws/v1/cluster/apps");
        url.set_query(Some(&format!("states={states}&finishedTimeBegin={ended_since_ms}&deSelects=resourceRequests")));
        let text = self.http.get(&url, TIMEOUT, MAX_REPLY_LEN).await?;
        let unreadable =
            |cause: &dyn std::fmt::Display| HttpError::Failed(format!("its reply cannot be read: {cause}"));
        let reply: Reply = ams::parse_json(&text, &mut String::new()).map_err(|cause| unreadable(&cause))?;
        let reports = reply.apps.into_iter().flat_map(|apps| apps.app);
        reports.map(Application::new).collect::<Result<_, _>>().map_err(|cause| unreadable(&cause))
    }
}
