//! Runs each query on threads of its own, within its limits on time and memory.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use clock::Clock;
use history::User;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::answer::Answer;
use crate::context::{QueryContext, Sources};
use crate::error::Error;
use crate::memory::{Excess, MemoryMeter, MemoryPool};
use crate::parse::{Request, parse};
use crate::scope::{Scope, Stores};
use crate::{session, tables};

const MAX_CONCURRENT_QUERIES: u32 = 2;
/// DataFusion walks a plan recursively, and a long chain of operators makes a deep plan. Only the part of a stack that
/// is used takes memory.
const STACK_LEN: usize = 256 * 1024 * 1024;

/// Answers queries about one cluster, or about all clusters of an archive.
pub struct Engine {
    sources: Arc<Sources>,
    clock: Clock,
    /// A running query holds one permit, or all if it must run alone.
    permits: Arc<Semaphore>,
    memory: Arc<MemoryPool>,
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
    /// `memory` is the bytes that all queries may hold together, with the answers that have not been dropped yet.
    pub fn new(sources: Sources, memory: usize, clock: Clock) -> Self {
        let permits = Arc::new(Semaphore::new(MAX_CONCURRENT_QUERIES as usize));
        Self { sources: Arc::new(sources), clock, permits, memory: MemoryPool::new(memory) }
    }

    /// Runs one `SELECT`, `EXPLAIN`, `!tables` or `!describe`. Dropping the future stops the query.
    /// With a `user`, the tables have only the applications that the user may see.
    pub async fn run(
        &self,
        scope: &Scope,
        user: Option<&Arc<User>>,
        stores: Arc<dyn Stores>,
        query: &str,
        limits: Limits,
    ) -> Result<Answer, Error> {
        let attempt = |permits| self.attempt(scope, user, stores.clone(), query, limits.memory, permits);
        let attempts = async {
            match attempt(1).await {
                // Each query may use all of the memory, and few do. So one that meets too little starts over alone.
                Err(Error::Busy(_)) => attempt(MAX_CONCURRENT_QUERIES).await,
                outcome => outcome,
            }
        };
        tokio::time::timeout(limits.time, attempts).await.map_err(|_| Error::Time(limits.time))?
    }

    /// Waits for `permits`, and then runs the query until it ends or runs out of memory.
    async fn attempt(
        &self,
        scope: &Scope,
        user: Option<&Arc<User>>,
        stores: Arc<dyn Stores>,
        query: &str,
        memory_limit: usize,
        permits: u32,
    ) -> Result<Answer, Error> {
        let permits = self.permits.clone().acquire_many_owned(permits).await.map_err(crashed)?;
        let meter = MemoryMeter::new(memory_limit, self.memory.clone());
        let context = QueryContext::new(
            scope.clone(),
            user.cloned(),
            self.sources.clone(),
            stores,
            meter.clone(),
            self.clock.now_ms(),
        );
        let context = Arc::new(context);
        let runtime = new_runtime(&context).map_err(crashed)?;
        let task = runtime.spawn(answer(context.clone(), query.to_owned()));
        let _threads = QueryThreads { running: Some((runtime, permits)), context: context.clone() };
        let refuse = |excess| match excess {
            Excess::Query => Error::Memory(memory_limit),
            Excess::Pool => Error::Busy(self.memory.limit),
        };
        let answer = tokio::select! {
            ended = task => ended.map_err(crashed)??,
            excess = meter.wait_for_excess() => return Err(refuse(excess)),
        };
        // The meter is only polled, so a query can exceed its limit and still finish first.
        if meter.excess() == Some(Excess::Query) {
            return Err(refuse(Excess::Query));
        }
        context.check_ids()?;
        meter.release();
        Ok(Answer {
            reservation: Some(self.memory.reserve(answer.size()).ok_or_else(|| refuse(Excess::Pool))?),
            notices: context.notices.texts(),
            files_read: context.stats.files.load(Ordering::Relaxed),
            rows_read: context.stats.rows.load(Ordering::Relaxed),
            last_upload_ms: context.last_upload_ms().await?,
            all_clusters: *scope == Scope::AllClusters,
            ..answer
        })
    }
}

async fn answer(context: Arc<QueryContext>, text: String) -> Result<Answer, Error> {
    match parse(&text)? {
        Request::Tables => Ok(tables::list()),
        Request::Describe(table) => tables::describe(&table),
        Request::Query(query) => {
            session::execute(query, &context).await.map_err(|error| Error::from_datafusion(&error, context.meter.limit))
        }
    }
}

fn crashed(cause: impl Display) -> Error {
    Error::Crashed(cause.to_string())
}

/// Starts the threads of one query. With threads of its own, a query cannot hold up the server's other work, and
/// its meter can count what it allocates.
fn new_runtime(context: &QueryContext) -> std::io::Result<Runtime> {
    let meter = context.meter.clone();
    Builder::new_multi_thread()
        .worker_threads(context.threads)
        .thread_stack_size(STACK_LEN)
        .on_thread_start(move || MemoryMeter::attach(Some(meter.clone())))
        .on_thread_stop(|| MemoryMeter::attach(None))
        .enable_time()
        .build()
}

/// Stops a query's threads when it is dropped. A query that was given up keeps its permits and counts against the
/// memory until they have really stopped.
struct QueryThreads {
    running: Option<(Runtime, OwnedSemaphorePermit)>,
    context: Arc<QueryContext>,
}

impl Drop for QueryThreads {
    fn drop(&mut self) {
        let Some((runtime, permits)) = self.running.take() else { return };
        let meter = self.context.meter.clone();
        // Dropping a runtime waits for its threads, which async code must not do.
        self.context.server_runtime.spawn_blocking(move || {
            drop(runtime);
            meter.release();
            drop(permits);
        });
    }
}
