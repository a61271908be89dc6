//! Posts and queries: AMS's rules, applied to the store.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ams::{Failure, Kept, Parameters, Query, Rejections, Rules};
use axum::body::Bytes;
use chrono::Utc;
use series::{LAST_TIME_MS, Selection, SeriesIndex, Step};
use store::{Level, Store};

use crate::intake::Intake;

/// A larger body or answer is worked on off the threads that serve requests.
const QUICK_BODY_LEN: usize = 256 * 1024;

/// One cluster's metrics, as AMS's clients see them.
pub struct Collector {
    /// The points.
    pub store: Arc<Store>,
    pub(crate) rules: Rules,
    intake: Mutex<Intake>,
}

impl Collector {
    /// With nothing counted yet.
    pub fn new(store: Arc<Store>, rules: Rules) -> Arc<Self> {
        Arc::new(Self { store, rules, intake: Mutex::default() })
    }

    /// Returns once the good entries of a `POST /metrics` are durable, with the bad ones.
    pub async fn accept(&self, body: Bytes) -> Result<Rejections, Failure> {
        let now_ms = Utc::now().timestamp_millis();
        let oldest_ms = self.store.horizon_ms(Step::Raw, now_ms).max(ams::FIRST_TIME_IN_MS);
        let door = self.store.door(body.len());
        let read =
            || ams::read_post(&body, &self.rules, oldest_ms, now_ms, &|heading, time_ms| door.admits(heading, time_ms));
        let post = if body.len() > QUICK_BODY_LEN { tokio::task::block_in_place(read) } else { read() };
        let post = post.inspect_err(|failure| self.intake().refuse_request(failure, now_ms))?;
        let passed_points = self.intake().count(&post, now_ms);
        let stored = self.store.append(post.reports).await.map_err(failure);
        stored.inspect_err(|failure| self.intake().refuse_request(failure, now_ms))?;
        self.intake().accepted_points += passed_points;
        Ok(post.rejections)
    }

    pub(crate) async fn accept_containers(&self, body: Bytes) -> Result<Rejections, Failure> {
        let now_ms = Utc::now().timestamp_millis();
        let read = ams::read_containers(&body, &self.rules, now_ms);
        let (reports, rejections) = read.inspect_err(|failure| self.intake().refuse_request(failure, now_ms))?;
        self.intake().reject(&rejections, now_ms);
        let stored = self.store.append_containers(reports).await.map_err(failure);
        stored.inspect_err(|failure| self.intake().refuse_request(failure, now_ms))?;
        Ok(rejections)
    }

    /// The body of the reply to `GET /metrics`.
    pub async fn answer(&self, parameters: &Parameters) -> Result<Vec<u8>, Failure> {
        let now_ms = Utc::now().timestamp_millis();
        let host_horizon_ms = self.store.retention().host_horizon_ms(now_ms);
        let query = Query::parse(parameters, &self.rules)?.with_host_horizon(host_horizon_ms);
        let kept = |step, is_cluster| Kept {
            horizon_ms: self.store.horizon_ms(step, now_ms),
            coarser_until_ms: self.store.coarser_until_ms(Level { is_cluster, step }),
        };
        self.store.catch_up().await;
        // This comes before the plan, since a name that is asked for may be known only to a silent collector.
        let end_ms = query.time_ms().map_or(LAST_TIME_MS, |time_ms| time_ms.end);
        self.store.require_all_points(Step::Day, end_ms).map_err(failure)?;
        let plan = self.store.directory(|names| query.plan(names, &self.rules, kept))?;
        let most = self.store.budget().max_points();
        let (mut found, mut max_points) = (Vec::new(), most);
        let refuse = |error| match error {
            store::Error::TooManyPoints(_) => Failure::TooManyPoints(format!("the answer has more than {most} points")),
            other => failure(other),
        };
        for selection in plan.selections() {
            let series =
                self.store.select(Selection { max_points, ..selection.clone() }, now_ms).await.map_err(refuse)?;
            max_points = max_points.saturating_sub(series.iter().map(|series| series.points.len()).sum());
            found.push(series);
        }
        let is_quick = (most - max_points) * 25 < QUICK_BODY_LEN;
        Ok(if is_quick { plan.reply(found) } else { tokio::task::block_in_place(|| plan.reply(found)) })
    }

    /// Looks at the names that any collector of the archive has been sent.
    pub(crate) async fn names<T>(&self, look: impl FnOnce(&SeriesIndex) -> T) -> T {
        self.store.catch_up().await;
        self.store.directory(look)
    }

    pub(crate) fn intake(&self) -> MutexGuard<'_, Intake> {
        self.intake.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) fn failure(error: store::Error) -> Failure {
    match error {
        store::Error::Busy
        | store::Error::NoRoom(_)
        | store::Error::Peer { .. }
        | store::Error::SilentCollector { .. } => Failure::Other(503, error.to_string()),
        store::Error::UnknownSender { .. } => Failure::BadRequest(error.to_string()),
        store::Error::ReadOnly => Failure::Other(403, error.to_string()),
        other => Failure::Other(500, other.to_string()),
    }
}
