//! Posts to a webhook when a run has failed or was slower than usual.
//!
//! A message is in the data directory from the moment that its run is marked as seen, and leaves only when the webhook
//! has taken it. So none is lost, and only a crash can make one arrive twice.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use archive::{Location, state_file};
use diagnosis::{Explanation, Outcome, Verdict};
use hadoop::HttpError;
use history::ApplicationInfo;
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::applications::ExplainRequest;
use crate::error::{ConfigError, Error};
use crate::outgoing;
use crate::service::Service;

const FILE_NAME: &str = "notify.json";
/// A run that ended longer ago than this is no news, however late its log arrives.
const MAX_AGE_MS: i64 = 24 * 3_600_000;
/// At the very first start, only the runs of these last minutes are news.
const MAX_AGE_AT_FIRST_MS: i64 = 5 * 60_000;
/// On a recorder a run waits this long for the last samples of its hosts, and for YARN's report of its end.
const SETTLING_MS: i64 = 10_000;
/// A Spark run of which only YARN's report has come waits this long for its event log, which has the cause.
const LOG_DELAY_MS: i64 = 90_000;
/// A log that has no end may belong to a run that is busy with a long task. After this long, it has probably died.
const SILENCE_MS: i64 = 3_600_000;
/// More waiting messages than this go as one, which names this many.
const MAX_SEPARATE: usize = 5;
const MAX_POSTS_PER_HOUR: usize = 30;
/// Slack takes one message a second.
const TICK: Duration = Duration::from_secs(1);
const MAX_RETRY_PAUSE: Duration = Duration::from_mins(5);
/// The pause between two listings grows with their cost: for each request to a remote store, and with their time.
const PAUSE_PER_REQUEST: Duration = Duration::from_secs(5);
const PAUSE_FACTOR: u32 = 20;

pub struct Notifier {
    client: reqwest::Client,
    url: Url,
    /// Gives the address of a run's page.
    link: Box<dyn Fn(&Explanation) -> String + Send + Sync>,
    file: PathBuf,
    /// What the file held at the start.
    stored: Mutex<Option<State>>,
    failure: Mutex<Option<String>>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The end of each run that has been looked at, by its cluster, its id, and whether it has succeeded.
    seen: BTreeMap<String, i64>,
    waiting: VecDeque<Value>,
    /// When the posts of the last hour were made.
    posted_ms: Vec<i64>,
}

impl Notifier {
    pub fn new(
        url: Url,
        data_dir: &Path,
        link: impl Fn(&Explanation) -> String + Send + Sync + 'static,
    ) -> Result<Arc<Self>, ConfigError> {
        let file = data_dir.join(FILE_NAME);
        let stored = Mutex::new(state_file::read_or_set_aside(&file)?);
        Ok(Arc::new(Self {
            client: outgoing::client()?,
            url,
            link: Box::new(link),
            file,
            stored,
            failure: Mutex::default(),
        }))
    }

    /// Why the last post has failed, if it has.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    pub(crate) async fn run(self: Arc<Self>, service: Arc<Service>) -> Infallible {
        let stored = self.stored.lock().take();
        let mut is_first = stored.is_none();
        let mut state = stored.unwrap_or_default();
        let (mut next_look, mut next_post, mut retry_pause) = (Instant::now(), Instant::now(), TICK);
        loop {
            if Instant::now() >= next_look {
                next_look = Instant::now() + Box::pin(self.look(&service, &mut state, &mut is_first)).await;
            }
            if Instant::now() >= next_post {
                if self.post(&mut state, service.clock().now_ms()).await {
                    retry_pause = TICK;
                } else {
                    next_post = Instant::now() + retry_pause;
                    retry_pause = MAX_RETRY_PAUSE.min(retry_pause * 2);
                }
            }
            sleep(TICK).await;
        }
    }

    /// Explains the runs that have ended since the last look. Returns how long to pause.
    async fn look(&self, service: &Service, state: &mut State, is_first: &mut bool) -> Duration {
        let (began, now_ms) = (Instant::now(), service.clock().now_ms());
        let listing = service.applications(service.own_cluster().filter(|_| service.is_recording())).await;
        let wait_ms = |info: &ApplicationInfo| match info.kind() {
            _ if info.is_only_silent(now_ms) => SILENCE_MS,
            "SPARK" if info.attempts.is_empty() => LOG_DELAY_MS,
            _ if service.is_recording() => SETTLING_MS,
            _ => 0,
        };
        // YARN's word of a failure may come after a clean log, and the run is then looked at again.
        let key = |info: &ApplicationInfo| {
            format!(
                "{}/{}/{}",
                info.cluster,
                info.id,
                if info.outcome(now_ms) == Outcome::Succeeded { "good" } else { "bad" }
            )
        };
        let is_new = |info: &Arc<ApplicationInfo>| {
            // The age is negative if the driver's clock is ahead, and waiting for that would help nobody.
            let age_ms = now_ms.saturating_sub(info.until_ms(now_ms));
            info.has_ended(now_ms)
                && age_ms < MAX_AGE_MS
                && !(0..wait_ms(info)).contains(&age_ms)
                && !state.seen.contains_key(&key(info))
        };
        let new: Vec<_> = block_in_place(|| listing.iter().filter(is_new).collect());
        let is_remote = |location: &Location| !matches!(location, Location::Local(_));
        let is_paid = is_remote(service.archive()) || service.history.settings().directories.iter().any(is_remote);
        let pause =
            (began.elapsed() * PAUSE_FACTOR).max(PAUSE_PER_REQUEST * if is_paid { listing.requests as u32 } else { 0 });

        for info in new.iter().rev() {
            if !*is_first || info.until_ms(now_ms) > now_ms - MAX_AGE_AT_FIRST_MS {
                let request = ExplainRequest { cluster: Some(info.cluster.clone()), ..ExplainRequest::default() };
                match service.explain(&info.id, &request).await {
                    Ok(explanation) => state.waiting.extend(self.message(&explanation)),
                    Err(Error::Unavailable(_)) => continue,
                    Err(error) => tracing::warn!("cannot tell whether {} deserves a notification: {error}", info.id),
                }
            }
            state.seen.insert(key(info), info.until_ms(now_ms));
        }
        let was_first = std::mem::replace(is_first, *is_first && listing.failure.is_some());
        if !*is_first && (was_first || !new.is_empty()) {
            state.seen.retain(|_, end_ms| *end_ms >= now_ms - MAX_AGE_MS);
            self.save(state);
        }
        pause.min(MAX_RETRY_PAUSE)
    }

    fn message(&self, explanation: &Explanation) -> Option<Value> {
        let Explanation { application, cluster, name, workload, verdict, headline, causes, .. } = explanation;
        let title = match verdict {
            Verdict::Failed => "has failed",
            Verdict::Slower => "was slower than usual",
            _ if explanation.outcome == Outcome::Incomplete => "has died or gone silent",
            _ => return None,
        };
        let link = (self.link)(explanation);
        let mut lines = vec![format!("{name} ({application} on {cluster}) {title}."), headline.clone()];
        lines.extend(causes.first().map(|cause| cause.summary.clone()).filter(|summary| !headline.contains(summary)));
        let cause =
            causes.first().map(|cause| json!({ "kind": cause.kind, "summary": cause.summary, "advice": cause.advice }));
        Some(json!({
            "text": format!("{}\n{link}", escape(&lines.join("\n"))),
            "application": application, "cluster": cluster, "name": name, "workload": workload, "verdict": verdict,
            "headline": headline, "cause": cause, "link": link,
        }))
    }

    /// Posts the first waiting message, or all as one. Returns false if that must be tried again.
    async fn post(&self, state: &mut State, now_ms: i64) -> bool {
        state.posted_ms.retain(|time_ms| (now_ms - 3_600_000..=now_ms).contains(time_ms));
        let (count, body) = match state.waiting.front() {
            Some(_) if state.posted_ms.len() >= MAX_POSTS_PER_HOUR => return true,
            Some(_) if state.waiting.len() > MAX_SEPARATE => (state.waiting.len(), digest(&state.waiting)),
            Some(first) => (1, first.clone()),
            None => return true,
        };
        let outcome = outgoing::post_json(&self.client, self.url.clone(), &body).await;
        let failure = outcome.as_ref().err().map(|error| format!("the webhook of --notify takes no message: {error}"));
        let earlier = std::mem::replace(&mut *self.failure.lock(), failure.clone());
        if let Some(failure) = failure.filter(|failure| Some(failure) != earlier.as_ref()) {
            tracing::warn!("{failure}");
        }
        // A message that the webhook finds fault with would otherwise hold up all later ones for good.
        let is_done =
            matches!(outcome, Ok(()) | Err(HttpError::Status(StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE)));
        if is_done {
            state.waiting.drain(..count);
            state.posted_ms.push(now_ms);
            self.save(state);
        }
        is_done
    }

    fn save(&self, state: &State) {
        if let Err(error) = block_in_place(|| state_file::write(&self.file, state)) {
            tracing::warn!("a restart may lose or repeat notifications: {error}");
        }
    }
}

/// One message for many, which quotes the newest.
fn digest(waiting: &VecDeque<Value>) -> Value {
    let newest: Vec<&Value> = waiting.iter().rev().take(MAX_SEPARATE).collect();
    let texts: Vec<&str> = newest.iter().filter_map(|message| message["text"].as_str()).collect();
    let title = format!("{} runs have failed or were slower than usual. These are the newest.", waiting.len());
    json!({ "text": format!("{title}\n\n{}", texts.join("\n\n")), "count": waiting.len(), "runs": newest })
}

/// Slack reads these signs as markup, by which an application's name could call a whole channel or fake a link.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
