//! Asking an AMS, one request at a time.

use std::num::NonZeroU32;
use std::time::Duration;

use monitor::{Http, HttpError};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use crate::inventory::Inventory;
use crate::piece::Piece;
use crate::reply::Reply;
use crate::{Error, PRECISIONS};

/// AMS's default. A collector with a higher one is asked no more than this.
const USUAL_LIMIT: usize = 5760;
const PATIENCE: Duration = Duration::from_mins(2);
const MAX_REPLY_LEN: usize = 512 * 1024 * 1024;
const PAUSES: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
/// In 2001, so that a range that starts here has no rows.
const LONG_AGO_MS: i64 = 999_993_600_000;

/// A collector, and the names that it knows.
pub struct Ams {
    pub(crate) line: Line,
    pub(crate) inventory: Inventory,
}

pub(crate) struct Line {
    url: Url,
    http: Http,
    interval: Duration,
    next_turn: Instant,
    /// The most rows in one answer.
    pub limit: usize,
    /// Whether a refused connection is the end, and not a fault that may pass.
    pub expects_stop: bool,
}

/// Why a piece has not come.
pub(crate) enum Miss {
    /// Refused as too large, or so near the limit that it may have been cut.
    TooLarge,
    /// AMS answers, with an error or with more than any rows could take.
    Failed(String),
    /// It does not answer, or not to us.
    Gone(Error),
}

impl Ams {
    /// Makes at most `rate` requests a second.
    pub async fn connect(url: Url, http: Http, rate: NonZeroU32) -> Result<Self, Error> {
        let interval = Duration::from_secs(1) / rate.get();
        let mut line = Line { url, http, interval, next_turn: Instant::now(), limit: USUAL_LIMIT, expects_stop: false };
        // A wrong address should be told at once, so the first request is not tried again.
        let inventory = line.read_inventory(&[]).await?;
        line.find_limit(&inventory).await?;
        Ok(Self { line, inventory })
    }

    /// How many metrics it lists.
    pub fn metric_count(&self) -> usize {
        self.inventory.metric_count()
    }

    /// How many hosts it lists.
    pub fn host_count(&self) -> usize {
        self.inventory.host_count()
    }
}

impl Line {
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The names that AMS knows now.
    pub async fn inventory(&mut self) -> Result<Inventory, Error> {
        self.read_inventory(&PAUSES).await
    }

    async fn read_inventory(&mut self, first_pauses: &[Duration]) -> Result<Inventory, Error> {
        // Ambari 2.5 and 2.6 list the metrics that they filter only on request.
        let all = [("query", "all".to_owned())];
        let metrics = self.get("/metrics/metadata", &all, first_pauses).await.map_err(|cause| self.failed(&cause))?;
        let hosts = self.get("/metrics/hosts", &[], &PAUSES).await.map_err(|cause| self.failed(&cause))?;
        Ok(Inventory::new(metrics, hosts))
    }

    /// With `retries`, an error is tried again for a few seconds.
    pub async fn ask(&mut self, piece: &Piece<'_>, retries: bool) -> Result<Reply, Miss> {
        match self.get::<Reply>("/metrics", &piece.parameters(), if retries { &PAUSES } else { &[] }).await {
            Ok(reply) if self.may_be_cut(reply.stored_rows(piece), piece) => Err(Miss::TooLarge),
            Ok(reply) => Ok(reply),
            Err(HttpError::Status(status)) if matches!(status.as_u16(), 400 | 413 | 414 | 431) => Err(Miss::TooLarge),
            Err(cause @ HttpError::Status(status)) if status.is_server_error() => Err(Miss::Failed(cause.to_string())),
            Err(cause @ HttpError::TooLong(_)) => Err(Miss::Failed(cause.to_string())),
            Err(cause) => Err(Miss::Gone(self.failed(&cause))),
        }
    }

    /// An answer above the limit may still have been cut, since AMS's own limit may be higher than the one that
    /// was found: that of Ambari 2.6 is 15,840. Such an answer is only taken for one step of one series.
    fn may_be_cut(&self, rows: usize, piece: &Piece<'_>) -> bool {
        rows >= self.limit - self.limit / 10 && (rows <= self.limit || piece.halves().is_some())
    }

    pub fn failed(&self, cause: &HttpError) -> Error {
        let remedy = match cause {
            HttpError::Refused if self.expects_stop => return Error::Stopped,
            HttpError::Status(status) if matches!(status.as_u16(), 401 | 403) => {
                "; check --principal and --keytab, or run kinit"
            }
            _ => "",
        };
        Error::Ams { url: self.url.to_string(), cause: format!("{cause}{remedy}") }
    }

    /// The largest estimate that it takes, found by asking about a time with no rows.
    async fn find_limit(&mut self, inventory: &Inventory) -> Result<(), Error> {
        let precision = PRECISIONS[PRECISIONS.len() - 3];
        let groups = inventory.groups(precision);
        let Some(group) = groups.first() else { return Ok(()) };
        let (mut taken, mut refused, mut rows) = (0, USUAL_LIMIT + 1, USUAL_LIMIT);
        while taken + 1 < refused {
            let time_ms = LONG_AGO_MS..LONG_AGO_MS + (rows as u64).cast_signed() * precision.row_step().ms();
            match self.ask(&Piece { precision, metrics: &group.metrics[..1], hosts: &[], time_ms }, true).await {
                Ok(_) | Err(Miss::Failed(_)) => taken = rows,
                Err(Miss::TooLarge) => refused = rows,
                Err(Miss::Gone(error)) => return Err(error),
            }
            rows = taken.midpoint(refused);
        }
        self.limit = if taken == 0 { USUAL_LIMIT } else { taken };
        Ok(())
    }

    async fn get<T: DeserializeOwned>(
        &mut self,
        path: &str,
        parameters: &[(&str, String)],
        pauses: &[Duration],
    ) -> Result<T, HttpError> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", ams::BASE_PATH));
        url.set_query(None);
        if !parameters.is_empty() {
            url.query_pairs_mut().extend_pairs(parameters);
        }
        let mut pauses = pauses.iter();
        loop {
            sleep_until(self.next_turn).await;
            let start = Instant::now();
            let text = self.http.get(&url, PATIENCE, MAX_REPLY_LEN).await;
            self.next_turn = start + self.interval.max(2 * start.elapsed());
            let foreign = |cause| HttpError::Failed(format!("its reply is not one of AMS's: {cause}"));
            match (text.and_then(|text| ams::parse_json(&text, &mut String::new()).map_err(foreign)), pauses.next()) {
                (Err(HttpError::Status(status)), _) if status.is_client_error() && status != 429 => {
                    return Err(HttpError::Status(status));
                }
                (Err(cause @ HttpError::TooLong(_)), _) => return Err(cause),
                (Err(HttpError::Refused), _) if self.expects_stop => return Err(HttpError::Refused),
                (Err(_), Some(pause)) => sleep(*pause).await,
                (outcome, _) => return outcome,
            }
        }
    }
}
