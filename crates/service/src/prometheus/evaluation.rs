//! Runs PromQL over a store, on a thread of its own and within the limits on time and memory.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use promql::{Answer, Limits, Part, Query, Source, Steps};
use samples::{LabelledSeries, Selector};
use store::{Room, SampleReader, Store};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::error::QueryError;
use crate::error::Error;

pub const DEFAULT_TIME_LIMIT: Duration = Duration::from_mins(2);
/// A read stops at the first damaged file, and a repair may show another.
const MAX_REPAIRS: usize = 8;

/// Where, when and for how long some work may run.
#[derive(Clone)]
pub(crate) struct Evaluation {
    pub store: Arc<Store>,
    pub now_ms: i64,
    pub time_limit: Duration,
}

/// A store, as the source of one query.
pub(super) struct StoreSource<'a> {
    pub reader: SampleReader<'a>,
    /// Is set if the query has reached before the time from which its series are kept.
    pub horizon_ms: Mutex<Option<i64>>,
}

impl Evaluation {
    /// The samples of each series that `query` gives at `steps`. A scalar comes as a series without labels.
    pub async fn series(&self, query: &str, steps: Steps) -> Result<Vec<LabelledSeries>, QueryError> {
        let query = query.to_owned();
        let steps = Steps { interval_ms: steps.interval_ms.max(1), ..steps };
        let work = move |source: &StoreSource, limits: &Limits| {
            let Answer::Vector(all) = Query::parse(&query, steps)?.run(source, &[], limits)? else {
                return Ok(Vec::new());
            };
            let with_samples = |series: promql::Series| LabelledSeries {
                samples: series.samples(steps).collect(),
                labels: series.labels,
            };
            Ok(all.into_iter().map(with_samples).collect())
        };
        Ok(self.run(work).await?.0)
    }

    /// Runs `work` in a small room of the memory for answers, and again in the large one if that is too little.
    /// Dropping the future stops it.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        work: impl Fn(&StoreSource, &Limits) -> Result<T, promql::Error> + Send + Sync + 'static,
    ) -> Result<(T, Room), QueryError> {
        let work = Arc::new(work);
        let answers = self.store.limits().answers();
        let attempts = async {
            let [small, large] = answers.sizes();
            match self.attempt(work.clone(), small.enter().await).await {
                Err(promql::Error::Memory) => self.attempt(work, large.enter().await).await,
                outcome => outcome,
            }
        };
        timeout(self.time_limit, attempts).await.unwrap_or(Err(promql::Error::Time)).map_err(|error| match error {
            promql::Error::Invalid(message) => QueryError::BadData(message),
            promql::Error::Execution(message) => QueryError::Execution(message),
            promql::Error::Time => QueryError::Timeout(format!(
                "the query has passed its time limit of {:?}; narrow it, or raise its timeout and --promql-time-limit",
                self.time_limit
            )),
            promql::Error::Memory => QueryError::Execution(format!(
                "the query needs more than the {} of memory that --memory allows it; ask for fewer series or steps",
                ByteSize(answers.max_bytes() as u64).display().si()
            )),
            promql::Error::Source(cause) => match cause.downcast::<store::Error>() {
                Ok(of_store) => Error::from(*of_store).into(),
                Err(other) => Error::Internal(other.to_string()).into(),
            },
        })
    }

    async fn attempt<T: Send + 'static>(
        &self,
        work: Arc<impl Fn(&StoreSource, &Limits) -> Result<T, promql::Error> + Send + Sync + 'static>,
        room: Room,
    ) -> Result<(T, Room), promql::Error> {
        let (Self { store, now_ms, .. }, runtime) = (self.clone(), Handle::current());
        let (sender, receiver) = oneshot::channel();
        let run = move || {
            let _runtime = runtime.enter();
            let source = StoreSource { reader: store.sample_reader(now_ms), horizon_ms: Mutex::default() };
            // Nobody waits any more once the time is over or the client has gone.
            let is_out_of_time = || sender.is_closed();
            let run = || work(&source, &Limits::new(room.bytes(), &is_out_of_time));
            let mut outcome = run();
            for _ in 0..MAX_REPAIRS {
                if store.is_read_only() || !outcome.as_ref().is_err_and(is_damage) {
                    break;
                }
                outcome = source.reader.repair().map_err(from_store).and_then(|()| run());
            }
            sender.send(outcome.map(|answer| (answer, room))).ok();
        };
        let thread = std::thread::Builder::new().name("promql".into()).stack_size(Query::STACK_LEN).spawn(run);
        thread.map_err(|cause| promql::Error::Source(cause.into()))?;
        receiver.await.map_err(|_| promql::Error::Source("the query has crashed; please report it".into()))?
    }
}

impl Source for StoreSource<'_> {
    fn select(
        &self,
        selector: &Selector,
        time_ms: Range<i64>,
        max_bytes: usize,
    ) -> Result<Vec<Part<'_>>, promql::Error> {
        let horizon_ms = self.reader.horizon_after(selector, time_ms.start, max_bytes).map_err(from_store)?;
        if horizon_ms.is_some() {
            *self.horizon_ms.lock() = horizon_ms;
        }
        let as_part = |part: store::SamplePart| -> Part { Box::new(|visit| visiting(visit, part)) };
        Ok(self.reader.select(selector, time_ms, max_bytes).map_err(from_store)?.into_iter().map(as_part).collect())
    }
}

/// Lets a read of the store feed `visit`, and returns the error of whichever fails.
pub(super) fn visiting<T>(
    visit: &mut dyn FnMut(T) -> Result<(), promql::Error>,
    read: impl FnOnce(&mut dyn FnMut(T) -> Result<(), store::Error>) -> Result<(), store::Error>,
) -> Result<(), promql::Error> {
    let mut failure = None;
    let outcome = read(&mut |item| {
        visit(item).map_err(|error| {
            failure = Some(error);
            store::Error::Abandoned
        })
    });
    failure.map_or_else(|| outcome.map_err(from_store), Err)
}

fn from_store(error: store::Error) -> promql::Error {
    match error {
        store::Error::AnswerTooLarge(_) | store::Error::TooManyPoints(_) => promql::Error::Memory,
        other => promql::Error::Source(other.into()),
    }
}

fn is_damage(error: &promql::Error) -> bool {
    matches!(error, promql::Error::Source(cause) if matches!(cause.downcast_ref(), Some(store::Error::Damaged { .. })))
}
