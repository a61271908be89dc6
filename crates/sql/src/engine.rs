//! Running one query within its limits.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use ams::Rules;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::optimizer::{Analyzer, AnalyzerRule};
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::sql::parser::Statement;
use history::History;
use store::Store;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::memory::{BoundGrowth, Meter};
use crate::source::Source;
use crate::summarize::Summarize;
use crate::text::{self, Request};
use crate::{Answer, Error, ids, tables};

const PARALLEL_QUERIES: usize = 2;
/// A long chain of operators is a deep tree. Only what is used of this is resident.
const STACK_LEN: usize = 256 * 1024 * 1024;
/// Each makes any amount of text from a number.
const UNBOUNDED_FUNCTIONS: [&str; 3] = ["lpad", "repeat", "rpad"];

/// Answers queries, each about one cluster.
pub struct Engine {
    history: Arc<History>,
    rules: Rules,
    turns: Arc<Semaphore>,
}

/// Passing one is an error, and never a short answer.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// From asking to the last row.
    pub time: Duration,
    /// In bytes, for all that the query holds at once, its answer included.
    pub memory: usize,
}

/// Threads of one query, so that it holds up no post. All its tasks end with them.
struct Threads(Option<Runtime>);

impl Default for Limits {
    fn default() -> Self {
        Self { time: Duration::from_mins(2), memory: 1_000_000_000 }
    }
}

impl Engine {
    /// `rules` tell which metrics AMS would derive.
    pub fn new(history: Arc<History>, rules: Rules) -> Self {
        Self { history, rules, turns: Arc::new(Semaphore::new(PARALLEL_QUERIES)) }
    }

    /// Runs one `SELECT`, `EXPLAIN`, `!tables` or `!describe`. Dropping the future stops it.
    /// `store` has the cluster's metrics, if it has any.
    pub async fn run(
        &self,
        cluster: &str,
        store: Option<Arc<Store>>,
        query: &str,
        limits: Limits,
    ) -> Result<Answer, Error> {
        tokio::time::timeout(limits.time, self.run_in_turn(cluster, store, query, limits.memory))
            .await
            .map_err(|_| Error::Time(limits.time))?
    }

    async fn run_in_turn(
        &self,
        cluster: &str,
        store: Option<Arc<Store>>,
        query: &str,
        memory_limit: usize,
    ) -> Result<Answer, Error> {
        let turn = self.turns.clone().acquire_owned().await;
        let source = Arc::new(Source::new(store.clone(), self.history.clone(), &self.rules, cluster, memory_limit));
        let meter = Meter::new(memory_limit);
        let runtime = runtime(meter.clone()).map_err(|cause| Error::Crashed(cause.to_string()))?;
        let (query, read, counted) = (query.to_owned(), source.clone(), meter.clone());
        let task = runtime.spawn(async move {
            let _turn = turn;
            answer(&read, &query, counted).await
        });
        let _threads = Threads(Some(runtime));
        let answer = tokio::select! {
            ended = task => Some(ended.map_err(|cause| Error::Crashed(cause.to_string()))??),
            () = meter.passed() => None,
        };
        let answer = answer.filter(|_| !meter.is_passed()).ok_or(Error::Memory(memory_limit))?;
        Ok(Answer {
            notices: source.notices(),
            files_read: source.effort.files.load(Ordering::Relaxed),
            rows_read: source.effort.rows.load(Ordering::Relaxed),
            last_upload_ms: store.and_then(|store| store.last_upload_ms()),
            ..answer
        })
    }
}

fn runtime(meter: Arc<Meter>) -> std::io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(threads())
        .thread_stack_size(STACK_LEN)
        .on_thread_start(move || Meter::attach(Some(meter.clone())))
        .on_thread_stop(|| Meter::attach(None))
        .enable_time()
        .build()
}

async fn answer(source: &Arc<Source>, query: &str, meter: Arc<Meter>) -> Result<Answer, Error> {
    let (statement, spellings) = match text::parse(query)? {
        Request::Tables => return Ok(tables::list()),
        Request::Describe(table) => return tables::describe(&table),
        Request::Query { statement, spellings } => (statement, spellings),
    };
    let run = async {
        let session = session(source, meter)?;
        let plan = session.state().statement_to_plan(Statement::Statement(statement)).await?;
        SQLOptions::new()
            .with_allow_ddl(false)
            .with_allow_dml(false)
            .with_allow_statements(false)
            .verify_plan(&plan)?;
        let columns = spellings.headings(plan.schema());
        Answer::collect(columns, session.execute_logical_plan(plan).await?.execute_stream().await?, source.memory_limit)
            .await
    };
    run.await.map_err(|error| Error::of(&error, source.memory_limit))
}

fn session(source: &Arc<Source>, meter: Arc<Meter>) -> DataFusionResult<SessionContext> {
    let no_files = DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled);
    let runtime =
        RuntimeEnvBuilder::new().with_memory_limit(source.memory_limit, 1.0).with_disk_manager_builder(no_files);
    let mut config = SessionConfig::new().with_target_partitions(threads());
    config.options_mut().execution.time_zone = Some(tables::UTC.into());
    // It is kept back for sorts that spill to disk.
    config.options_mut().execution.sort_spill_reservation_bytes = 0;
    let own_rule: Arc<dyn AnalyzerRule + Send + Sync> = Arc::new(ids::Comparisons::new(source));
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.build_arc()?)
        .with_default_features()
        .with_analyzer_rules([own_rule].into_iter().chain(Analyzer::new().rules).collect())
        .with_analyzer_rule(Arc::new(BoundGrowth(meter)))
        .with_optimizer_rule(Arc::new(Summarize));
    let session = SessionContext::new_with_state(state.build());
    UNBOUNDED_FUNCTIONS.iter().for_each(|name| session.deregister_udf(name));
    ids::Kind::ALL.iter().for_each(|kind| session.register_udf(kind.function(source)));
    tables::register(&session, source)?;
    Ok(session)
}

fn threads() -> usize {
    std::thread::available_parallelism().map_or(1, NonZeroUsize::get).min(8)
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
