//! Asks a ResourceManager for its applications, and notices when its ACLs hide some of them.

use std::path::Path;
use std::time::Duration;

use archive::{Access, ErrorKind};
use hadoop::{Http, HttpError};
use history::yarn::YarnRecord;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Error;
use crate::state::{RecorderState, StateFile, YarnTarget};

const UNFINISHED_STATES: &str = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING";
const ENDED_STATES: &str = "FINISHED,FAILED,KILLED";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 128 * 1024 * 1024;
const ACL_REMEDY: &str = "add howdah's user to yarn.admin.acl, or name one who is in it with --yarn-user";

/// A client of one ResourceManager's REST API.
pub struct ResourceManager {
    url: Url,
    /// The user that howdah claims to be where there is no Kerberos. Without one, YARN takes howdah for `dr.who`.
    user: Option<String>,
    http: Http,
    /// True if the user named this ResourceManager or it has answered before. A refused connection is then an error,
    /// while otherwise it only means that YARN does not run here.
    pub is_expected: bool,
}

/// A ResourceManager's answer to a request for its applications.
pub struct Listing {
    /// The applications that howdah may view.
    pub applications: Vec<YarnRecord>,
    /// The error to report if the ResourceManager has left applications out, or has blanked their times.
    pub hidden: Option<archive::Error>,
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

impl ResourceManager {
    /// Makes a client. The state in `data_dir` tells whether the ResourceManager has answered before.
    pub fn new(target: &YarnTarget, access: &Access, data_dir: &Path) -> Result<Self, Error> {
        let has_answered = RecorderState::load(data_dir).unwrap_or_default().is_some_and(|state| state.is_expected);
        Ok(Self {
            url: target.resourcemanager.clone(),
            user: target.user.clone(),
            http: Http::new(access.hadoop_identity.clone())?,
            is_expected: target.is_named || has_answered,
        })
    }

    /// Lists every application that the ResourceManager knows, and fails if it hides any. Returns `None` if it is a
    /// standby, or if it neither runs nor is expected to.
    pub async fn all_applications(&mut self) -> Result<Option<Vec<YarnRecord>>, archive::Error> {
        let Some(listing) = self.list(0).await? else { return Ok(None) };
        match listing.hidden {
            Some(error) => Err(error),
            None => Ok(Some(listing.applications)),
        }
    }

    /// Lists the applications that have not ended, and those that ended at or after `ended_since_ms`.
    pub(super) async fn list(&mut self, ended_since_ms: i64) -> Result<Option<Listing>, archive::Error> {
        let listing = self.try_list(ended_since_ms).await;
        self.is_expected |= listing.is_ok();
        let (kind, cause) = match listing {
            Ok(listing) => return Ok(Some(listing)),
            Err(HttpError::Refused) if !self.is_expected => return Ok(None),
            // A standby redirects to the active ResourceManager.
            Err(HttpError::Status(StatusCode::TEMPORARY_REDIRECT)) => return Ok(None),
            Err(cause @ HttpError::Status(StatusCode::FORBIDDEN)) => {
                (ErrorKind::Denied, format!("{cause}; {ACL_REMEDY}"))
            }
            Err(cause) => (ErrorKind::Transient, cause.to_string()),
        };
        Err(archive::Error::new(kind, format!("cannot list the applications of {}: {cause}", self.url)))
    }

    async fn try_list(&self, ended_since_ms: i64) -> Result<Listing, HttpError> {
        let is_full_list = ended_since_ms == 0;
        let count_before = if is_full_list { self.min_count().await? } else { 0 };
        // In this order, an application that ends between the two requests is seen twice and not missed.
        let mut applications = self.fetch(UNFINISHED_STATES, 0).await?;
        applications.extend(self.fetch(ENDED_STATES, ended_since_ms).await?);
        let listed = applications.len();
        applications.retain(|application| !is_blanked(application));

        let mut hidden = listed - applications.len();
        if listed < count_before {
            // The ResourceManager may have forgotten old applications since they were counted, so they are counted again.
            hidden += count_before.min(self.min_count().await?).saturating_sub(listed);
        }
        let hidden = (hidden > 0).then(|| {
            let message = format!("{} does not let howdah view at least {hidden} of its applications", self.url);
            archive::Error::new(ErrorKind::Denied, format!("{message}; {ACL_REMEDY}"))
        });
        Ok(Listing { applications, hidden })
    }

    async fn fetch(&self, states: &str, ended_since_ms: i64) -> Result<Vec<YarnRecord>, HttpError> {
        let query = format!("states={states}&finishedTimeBegin={ended_since_ms}&deSelects=resourceRequests");
        let reply: Reply = self.get("apps", Some(&query)).await?;
        let reports = reply.apps.into_iter().flat_map(|apps| apps.app);
        reports.map(YarnRecord::parse).collect::<Result<_, _>>().map_err(|cause| unreadable(&cause))
    }

    /// The fewest applications that a complete list can have, according to statistics that no ACL filters.
    async fn min_count(&self) -> Result<usize, HttpError> {
        let statistics = self.get_if_served("appstatistics").await?;
        if let Some(items) = statistics["appStatInfo"]["statItem"].as_array() {
            return Ok(items.iter().filter_map(|item| item["count"].as_u64()).sum::<u64>() as usize);
        }
        // This count includes applications that the ResourceManager has forgotten, so it only proves that there is one.
        let metrics = self.get_if_served("metrics").await?;
        Ok(usize::from(metrics["clusterMetrics"]["appsSubmitted"].as_u64() > Some(0)))
    }

    /// Returns null for a resource that this ResourceManager, or a proxy in front of it, does not have.
    async fn get_if_served(&self, resource: &str) -> Result<Value, HttpError> {
        match self.get(resource, None).await {
            Err(HttpError::Status(StatusCode::NOT_FOUND)) => Ok(Value::Null),
            reply => reply,
        }
    }

    async fn get<T: DeserializeOwned>(&self, resource: &str, query: Option<&str>) -> Result<T, HttpError> {
        let mut url = self.url.clone();
        url.set_path(&format!("/ws/v1/cluster/{resource}"));
        url.set_query(query);
        if let Some(user) = &self.user {
            url.query_pairs_mut().append_pair("user.name", user);
        }
        let text = self.http.get(&url, TIMEOUT, MAX_REPLY_BYTES).await?;
        ams::parse_json(&text, &mut String::new()).map_err(|cause| unreadable(&cause))
    }
}

/// Finds the active ResourceManager among the `candidates`, and returns it with its applications. The others may be
/// standbys or down, so their errors count only if none is active.
pub async fn find_active<'a>(
    candidates: &'a [YarnTarget],
    access: &Access,
    data_dir: &Path,
) -> Result<Option<(&'a YarnTarget, Vec<YarnRecord>)>, Error> {
    let mut first_error = None;
    for candidate in candidates {
        match ResourceManager::new(candidate, access, data_dir)?.all_applications().await {
            Ok(Some(applications)) => return Ok(Some((candidate, applications))),
            Ok(None) => {}
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    first_error.map_or(Ok(None), |error| Err(error.into()))
}

/// Whether howdah may not view the application. YARN then lists it with times and resources of 0.
fn is_blanked(application: &YarnRecord) -> bool {
    application.summary.started_time == 0 && application.field("startedTime") == 0
}

fn unreadable(cause: &dyn std::fmt::Display) -> HttpError {
    HttpError::Failed(format!("its reply cannot be read: {cause}"))
}
