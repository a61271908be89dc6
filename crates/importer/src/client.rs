//! The HTTP client for AMS. It makes one request at a time, paces them, and recognises a reply that may have been cut.

use std::num::NonZeroU32;
use std::time::Duration;

use hadoop::{Http, HttpError};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use crate::error::Error;
use crate::inventory::Inventory;
use crate::query::RangeQuery;
use crate::reply::Reply;
use crate::table::AmsTable;

/// AMS's default limit on the rows of a reply. A collector with a higher limit is still asked for no more.
const DEFAULT_ROW_LIMIT: usize = 5760;
const REQUEST_TIMEOUT: Duration = Duration::from_mins(2);
const MAX_REPLY_LEN: usize = 512 * 1024 * 1024;
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(250), Duration::from_secs(1), Duration::from_secs(4)];
/// A time in 2001, so that a range which starts here has no rows.
const LONG_AGO_MS: i64 = 999_993_600_000;

pub(crate) struct Client {
    url: Url,
    http: Http,
    /// The least time from the start of one request to the start of the next.
    min_interval: Duration,
    next_request: Instant,
    row_limit: usize,
    /// Whether a refused connection means that AMS was stopped, and so is not worth a retry.
    expects_stop: bool,
}

/// Whether a failed request is tried again for a few seconds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Retry {
    Yes,
    No,
}

pub(crate) enum QueryError {
    /// AMS refused the query as too large, or the reply is so near the limit that it may be cut. Split the query.
    TooLarge,
    /// AMS answered with an error, or with more bytes than any rows could take. Other queries may still succeed.
    Failed(HttpError),
    /// AMS does not answer, or does not admit us. The import ends.
    Fatal(Error),
}

impl Client {
    /// The client makes at most `rate` requests a second.
    pub fn new(url: Url, http: Http, rate: NonZeroU32) -> Self {
        let min_interval = Duration::from_secs(1) / rate.get();
        Self {
            url,
            http,
            min_interval,
            next_request: Instant::now(),
            row_limit: DEFAULT_ROW_LIMIT,
            expects_stop: false,
        }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The most rows that AMS puts in one reply.
    pub fn row_limit(&self) -> usize {
        self.row_limit
    }

    pub fn expect_stop(&mut self) {
        self.expects_stop = true;
    }

    /// Lists the metrics and hosts that AMS knows. `retry` applies to the first request, and the second is always retried.
    pub async fn inventory(&mut self, retry: Retry) -> Result<Inventory, Error> {
        // Ambari 2.5 and 2.6 list the metrics that they filter only on request.
        let all = [("query", "all".to_owned())];
        let metrics = self.get("/metrics/metadata", &all, retry).await.map_err(|cause| self.fatal(cause))?;
        let hosts = self.get("/metrics/hosts", &[], Retry::Yes).await.map_err(|cause| self.fatal(cause))?;
        Ok(Inventory::new(metrics, hosts))
    }

    pub async fn query(&mut self, query: &RangeQuery<'_>, retry: Retry) -> Result<Reply, QueryError> {
        match self.get::<Reply>("/metrics", &query.parameters(), retry).await {
            Ok(reply) if query.may_be_cut(reply.stored_rows(query), self.row_limit) => Err(QueryError::TooLarge),
            Ok(reply) => Ok(reply),
            Err(HttpError::Status(status)) if matches!(status.as_u16(), 400 | 413 | 414 | 431) => {
                Err(QueryError::TooLarge)
            }
            Err(cause @ HttpError::Status(status)) if status.is_server_error() => Err(QueryError::Failed(cause)),
            Err(cause @ HttpError::TooLong(_)) => Err(QueryError::Failed(cause)),
            Err(cause) => Err(QueryError::Fatal(self.fatal(cause))),
        }
    }

    /// Finds AMS's limit on rows, which its API does not tell.
    ///
    /// AMS refuses a query whose estimated rows are above the limit, even if it has none. So this makes a binary search
    /// with queries about a time that has no rows.
    pub async fn probe_row_limit(&mut self, inventory: &Inventory) -> Result<(), Error> {
        let table = AmsTable::CLUSTER_MINUTES;
        let groups = inventory.groups(table);
        let Some(group) = groups.first() else { return Ok(()) };
        let mut most_accepted = 0;
        let mut least_refused = DEFAULT_ROW_LIMIT + 1;
        let mut rows = DEFAULT_ROW_LIMIT;
        while most_accepted + 1 < least_refused {
            let time_ms = LONG_AGO_MS..LONG_AGO_MS + (rows as u64).cast_signed() * table.row_step().ms();
            let query = RangeQuery { table, metrics: &group.metrics[..1], hosts: &[], time_ms };
            match self.query(&query, Retry::Yes).await {
                Ok(_) | Err(QueryError::Failed(_)) => most_accepted = rows,
                Err(QueryError::TooLarge) => least_refused = rows,
                Err(QueryError::Fatal(error)) => return Err(error),
            }
            rows = most_accepted.midpoint(least_refused);
        }
        self.row_limit = if most_accepted == 0 { DEFAULT_ROW_LIMIT } else { most_accepted };
        Ok(())
    }

    async fn get<T: DeserializeOwned>(
        &mut self,
        path: &str,
        parameters: &[(&str, String)],
        retry: Retry,
    ) -> Result<T, HttpError> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}{path}", ams::BASE_PATH));
        url.set_query(None);
        if !parameters.is_empty() {
            url.query_pairs_mut().extend_pairs(parameters);
        }
        let mut delays = RETRY_DELAYS.into_iter();
        loop {
            let cause = match self.get_once(&url).await.and_then(|text| parse(&text)) {
                Ok(parsed) => return Ok(parsed),
                Err(cause) => cause,
            };
            match delays.next() {
                Some(delay) if retry == Retry::Yes && is_transient(&cause, self.expects_stop) => sleep(delay).await,
                _ => return Err(cause),
            }
        }
    }

    async fn get_once(&mut self, url: &Url) -> Result<String, HttpError> {
        sleep_until(self.next_request).await;
        let start = Instant::now();
        let text = self.http.get(url, REQUEST_TIMEOUT, MAX_REPLY_LEN).await;
        // AMS is still serving its cluster, so after each request it rests for as long as that request took.
        self.next_request = start + self.min_interval.max(2 * start.elapsed());
        text
    }

    fn fatal(&self, cause: HttpError) -> Error {
        let url = self.url.to_string();
        match cause {
            HttpError::Refused if self.expects_stop => Error::AmsStopped,
            HttpError::Status(status) if matches!(status.as_u16(), 401 | 403) => Error::Unauthorized { url, cause },
            _ => Error::Unreadable { url, cause },
        }
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, HttpError> {
    ams::parse_json(text, &mut String::new())
        .map_err(|cause| HttpError::Failed(format!("its reply is not one of AMS's: {cause}")))
}

/// Whether the same request may succeed a moment later.
fn is_transient(cause: &HttpError, expects_stop: bool) -> bool {
    match cause {
        HttpError::Status(status) => !status.is_client_error() || *status == 429,
        HttpError::TooLong(_) => false,
        HttpError::Refused => !expects_stop,
        HttpError::Failed(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_faults_that_may_pass_are_retried() {
        let status = |code: u16| HttpError::Status(code.try_into().unwrap());
        for cause in [status(429), status(500), HttpError::Refused, HttpError::Failed("reset".into())] {
            assert!(is_transient(&cause, false), "{cause}");
        }
        for cause in [status(400), status(401), HttpError::TooLong(1)] {
            assert!(!is_transient(&cause, false), "{cause}");
        }
        assert!(!is_transient(&HttpError::Refused, true));
    }
}
