//! Asks a ResourceManager for its applications, and notices when its ACLs hide some of them.

use std::time::Duration;

use archive::{Error, ErrorKind};
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::Application;
use crate::{Http, HttpError};

const UNFINISHED: &str = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING";
const ENDED: &str = "FINISHED,FAILED,KILLED";
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_LEN: usize = 128 * 1024 * 1024;
const ACL_REMEDY: &str = "add howdah's user to yarn.admin.acl, or name one who is in it with --yarn-user";

/// A client of one ResourceManager's REST API.
pub struct ResourceManager {
    url: Url,
    /// Who howdah says it is where there is no Kerberos. Without it YARN takes howdah for `dr.who`.
    user: Option<String>,
    http: Http,
    /// It was named, or has answered. Its silence is then a fault.
    pub is_expected: bool,
}

/// What a ResourceManager has shown.
pub struct Listing {
    /// Those that howdah may view.
    pub applications: Vec<Application>,
    /// Set if the ResourceManager has more applications, or has left out their times.
    pub hidden: Option<Error>,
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
    /// `url` is any address of its pages.
    pub fn new(url: Url, user: Option<String>, http: Http) -> Self {
        Self { url, user, http, is_expected: false }
    }

    /// Every application that it knows now, or an error if it hides any.
    /// Returns `None` if it is a standby, or if none is expected and none runs.
    pub async fn all_applications(&mut self) -> Result<Option<Vec<Application>>, Error> {
        let whole = |listing: Listing| listing.hidden.map_or(Ok(listing.applications), Err);
        self.list(0).await?.map(whole).transpose()
    }

    /// The applications that have not ended, and those that ended at or after `ended_since_ms`.
    pub(super) async fn list(&mut self, ended_since_ms: i64) -> Result<Option<Listing>, Error> {
        let listing = self.try_list(ended_since_ms).await;
        self.is_expected |= listing.is_ok();
        let (kind, cause) = match listing {
            Ok(listing) => return Ok(Some(listing)),
            Err(HttpError::Refused) if !self.is_expected => return Ok(None),
            Err(HttpError::Status(StatusCode::TEMPORARY_REDIRECT)) => return Ok(None),
            Err(cause @ HttpError::Status(StatusCode::FORBIDDEN)) => {
                (ErrorKind::Denied, format!("{cause}; {ACL_REMEDY}"))
            }
            Err(cause) => (ErrorKind::Transient, cause.to_string()),
        };
        Err(Error::new(kind, format!("cannot list the applications of {}: {cause}", self.url)))
    }

    async fn try_list(&self, ended_since_ms: i64) -> Result<Listing, HttpError> {
        let is_whole_list = ended_since_ms == 0;
        let count_before = if is_whole_list { self.least_count().await? } else { 0 };
        // In this order, one that ends in between is seen twice and not missed.
        let mut applications = self.fetch(UNFINISHED, 0).await?;
        applications.extend(self.fetch(ENDED, ended_since_ms).await?);
        let listed = applications.len();
        applications.retain(|application| !is_blanked(application));

        let mut hidden = listed - applications.len();
        if listed < count_before {
            // The ResourceManager may have forgotten old applications in between.
            hidden += count_before.min(self.least_count().await?).saturating_sub(listed);
        }
        let hidden = (hidden > 0).then(|| {
            let message = format!("{} does not let howdah view at least {hidden} of its applications", self.url);
            Error::new(ErrorKind::Denied, format!("{message}; {ACL_REMEDY}"))
        });
        Ok(Listing { applications, hidden })
    }

    async fn fetch(&self, states: &str, ended_since_ms: i64) -> Result<Vec<Application>, HttpError> {
        let query = format!("states={states}&finishedTimeBegin={ended_since_ms}&deSelects=resourceRequests");
        let reply: Reply = self.get("apps", Some(&query)).await?;
        let reports = reply.apps.into_iter().flat_map(|apps| apps.app);
        reports.map(Application::new).collect::<Result<_, _>>().map_err(|cause| unreadable(&cause))
    }

    /// The fewest applications that a whole list can have, by figures that no ACL filters.
    async fn least_count(&self) -> Result<usize, HttpError> {
        let statistics = self.get_if_served("appstatistics").await?;
        if let Some(items) = statistics["appStatInfo"]["statItem"].as_array() {
            return Ok(items.iter().filter_map(|item| item["count"].as_u64()).sum::<u64>() as usize);
        }
        // This figure includes applications that the ResourceManager has forgotten, so it proves only the first.
        let metrics = self.get_if_served("metrics").await?;
        Ok(usize::from(metrics["clusterMetrics"]["appsSubmitted"].as_u64() > Some(0)))
    }

    /// Returns null for a resource that this ResourceManager, or a proxy before it, does not have.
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
        let text = self.http.get(&url, TIMEOUT, MAX_REPLY_LEN).await?;
        ams::parse_json(&text, &mut String::new()).map_err(|cause| unreadable(&cause))
    }
}

/// A caller who may not view an application gets it with times and resources of 0.
fn is_blanked(application: &Application) -> bool {
    application.summary.started_time == 0 && application.field("startedTime") == 0
}

fn unreadable(cause: &dyn std::fmt::Display) -> HttpError {
    HttpError::Failed(format!("its reply cannot be read: {cause}"))
}
