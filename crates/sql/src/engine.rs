//! Runs each query on threads of its own, within its limits on time and memory.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ams::Rules;
use clock::Clock;
use history::History;
use store::Store;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::answer::Answer;
use crate::context::QueryContext;
use crate::error::Error;
use crate::memory::MemoryMeter;
use crate::parse::{Request, parse};
use crate::{session, tables};

const MAX_CONCURRENT_QUERIES: usize = 2;
const MAX_THREADS_PER_QUERY: usize = 8;
/// DataFusion walks a plan recursively, and a long chain of operators makes a deep plan. Only the part of a stack that
/// is used takes memory.
const STACK_LEN: usize = 256 * 1024 * 1024;

/// Answers queries, each about one cluster.
pub struct Engine {
    history: Arc<History>,
    rules: Rules,
    clock: Clock,
    /// Each running query holds one permit.
    permits: Arc<Semaphore>,
}

/// The limits of one query. A query that exceeds one fails, and never returns a partial answer.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// The time until the last row, which includes any wait for other queries to finish.
    pub time: Duration,
    /// The bytes that the query may hold at once, including its answer.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_mins(2), memory: 1_000_000_000 }
    }
}

impl Engine {
    /// Returns an engine that reads applications from `history`. `rules` tell which metrics AMS would derive from
    /// the reported ones.
    pub fn new(history: Arc<History>, rules: Rules, clock: Clock) -> Self {
        Self { history, rules, clock, permits: Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES)) }
    }

    /// Runs one `SELECT`, `EXPLAIN`, `!tables` or `!describe`. Dropping the future stops the query.
    ///
    /// `store` holds the metrics of `cluster`, and is `None` if the cluster has recorded none.
    pub async fn run(
        &self,
        cluster: &str,
        store: Option<Arc<Store>>,
        query: &str,
        limits: Limits,
    ) -> Result<Answer, Error> {
        tokio::time::timeout(limits.time, self.run_metered(cluster, store, query, limits.memory))
            .await
            .map_err(|_| Error::Time(limits.time))?
    }

    /// Waits for a permit, and then runs the query until it ends or exceeds `memory_limit`.
    async fn run_metered(
        &self,
        cluster: &str,
        store: Option<Arc<Store>>,
        query: &str,
        memory_limit: usize,
    ) -> Result<Answer, Error> {
        let permit = self.permits.clone().acquire_owned().await;
        let history = self.history.clone();
        let context =
            QueryContext::new(store.clone(), history, &self.rules, cluster, memory_limit, self.clock.now_ms());
        let context = Arc::new(context);
        let meter = MemoryMeter::new(memory_limit);
        let runtime = new_runtime(meter.clone()).map_err(|cause| Error::Crashed(cause.to_string()))?;
        let task = runtime.spawn({
            let query = query.to_owned();
            let context = context.clone();
            let meter = meter.clone();
            async move {
                // The task holds the permit, so a query that is given up counts until it has really stopped.
                let _permit = permit;
                answer(&context, &query, meter).await
            }
        });
        let _runtime = ShutdownOnDrop(Some(runtime));
        let answer = tokio::select! {
            ended = task => Some(ended.map_err(|cause| Error::Crashed(cause.to_string()))??),
            () = meter.wait_until_exceeded() => None,
        };
        // The meter is only polled, so a query can exceed its limit and still finish first.
        let answer = answer.filter(|_| !meter.is_exceeded()).ok_or(Error::Memory(memory_limit))?;
        Ok(Answer {
            notices: context.notices(),
            files_read: context.stats.files.load(Ordering::Relaxed),
            rows_read: context.stats.rows.load(Ordering::Relaxed),
            last_upload_ms: store.and_then(|store| store.querier().last_upload_ms()),
            ..answer
        })
    }
}

async fn answer(context: &Arc<QueryContext>, text: &str, meter: Arc<MemoryMeter>) -> Result<Answer, Error> {
    match parse(text)? {
        Request::Tables => Ok(tables::list()),
        Request::Describe(table) => tables::describe(&table),
        Request::Query(query) => session::execute(query, context, meter, thread_count())
            .await
            .map_err(|error| Error::from_datafusion(&error, context.memory_limit)),
    }
}

/// Starts the threads of one query. With threads of its own, a query cannot hold up the server's other work, and
/// `meter` can count what it allocates.
fn new_runtime(meter: Arc<MemoryMeter>) -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(thread_count())
        .thread_stack_size(STACK_LEN)
        .on_thread_start(move || MemoryMeter::attach(Some(meter.clone())))
        .on_thread_stop(|| MemoryMeter::attach(None))
        .enable_time()
        .build()
}

fn thread_count() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREADS_PER_QUERY)
}

/// Ends all tasks of a query's runtime without waiting for them. A plain drop would block, and panics in async code.
struct ShutdownOnDrop(Option<Runtime>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
