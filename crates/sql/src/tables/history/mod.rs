//! Applications, and the jobs, stages, tasks and executors of their event logs.

mod columns;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::PartitionStream;
use history::{ApplicationInfo, Attempt, HostMatch, match_host};
use series::Name;
use tokio::sync::mpsc::Sender;

use self::columns::Row;
use crate::source::Source;

const BATCH_LEN: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Applications,
    Jobs,
    Stages,
    Tasks,
    Executors,
}

#[derive(Debug)]
pub(super) struct HistoryTable {
    pub subject: Subject,
    pub source: Arc<Source>,
}

#[derive(Debug, Clone)]
struct Scan {
    subject: Subject,
    source: Arc<Source>,
    projection: Vec<usize>,
    schema: SchemaRef,
    /// An application's id must be in each of these.
    ids: Vec<Vec<String>>,
}

type Rows<'a> = Box<dyn Iterator<Item = Row<'a>> + Send + 'a>;

#[async_trait]
impl TableProvider for HistoryTable {
    fn schema(&self) -> SchemaRef {
        self.subject.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (whole, mut ids) = (self.schema(), Vec::new());
        let names = DFSchema::try_from(whole.clone())?;
        for filter in filters.iter().filter_map(|filter| session.create_physical_expr(filter.clone(), &names).ok()) {
            let known = LiteralGuarantee::analyze(&filter).into_iter();
            let of_ids = known.filter(|known| known.guarantee == Guarantee::In && known.column.name == "application");
            ids.extend(of_ids.map(|known| known.literals.iter().map(ToString::to_string).collect()));
        }
        let projection = projection.cloned().unwrap_or_else(|| (0..whole.fields().len()).collect());
        let schema = Arc::new(whole.project(&projection)?);
        let scan = Scan { subject: self.subject, source: self.source.clone(), projection, schema: schema.clone(), ids };
        StreamingTable::try_new(schema, vec![Arc::new(scan)])?.scan(session, None, &[], None).await
    }
}

impl PartitionStream for Scan {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(self.schema.clone(), 2);
        let (scan, out) = (self.clone(), stream.tx());
        stream.spawn_on(async move { scan.send_all(&out).await }, &self.source.io);
        stream.build()
    }
}

impl Scan {
    async fn send_all(&self, out: &Sender<Result<RecordBatch>>) -> Result<()> {
        let (source, listing) = (&self.source, self.source.history.list().await);
        listing.failure.clone().map_or(Ok(()), |error| Err(DataFusionError::External(error.into())))?;
        let mut problems = listing.problems.iter().filter(|problem| problem.cluster == source.cluster);
        if let Some(first) = problems.next() {
            let all = history::units::count(1 + problems.count(), "file");
            source.notice(format!("left out: {all} that cannot be read, such as {}: {}", first.place, first.cause));
        }
        let is_wanted = |listed: &&ApplicationInfo| {
            listed.cluster == source.cluster && self.ids.iter().all(|ids| ids.contains(&listed.id))
        };
        let wanted: Vec<&ApplicationInfo> =
            listing.applications.iter().map(|listed| &**listed).filter(is_wanted).collect();
        if self.subject == Subject::Applications {
            let hosts = HashMap::new();
            return self.send(Box::new(wanted.iter().map(|listed| Row::of(listed, source.now_ms, &hosts))), out).await;
        }
        for listed in wanted {
            for attempt in &listed.attempts {
                self.send_attempt(listed, attempt, out).await?;
            }
        }
        Ok(())
    }

    async fn send_attempt(
        &self,
        listed: &ApplicationInfo,
        attempt: &Attempt,
        out: &Sender<Result<RecordBatch>>,
    ) -> Result<()> {
        let opened =
            self.source.history.open(listed, attempt).await.map_err(|error| DataFusionError::External(error.into()))?;
        opened.flaws().iter().take(1).for_each(|flaw| self.source.notice(format!("{}: {flaw}", listed.id)));
        let (application, known): (_, Vec<Name>) = (&*opened, self.source.hosts.keys().cloned().collect());
        let recorded = |host| {
            if let HostMatch::One(names) = match_host(host, &known) { Some((host, names[0].clone())) } else { None }
        };
        let hosts: HashMap<&str, Name> = application.hosts().into_iter().filter_map(recorded).collect();
        let row = || Row { application: Some(application), ..Row::of(listed, self.source.now_ms, &hosts) };
        let (stages, now_ms) = (application.stages.values(), application.summary.until_ms());
        let rows: Rows = match self.subject {
            Subject::Jobs => Box::new(application.jobs.values().map(|job| Row { job: Some(job), ..row() })),
            Subject::Stages => Box::new(stages.map(|stage| Row { stage: Some(stage), ..row() })),
            Subject::Tasks => Box::new(stages.flat_map(|stage| {
                stage.tasks(now_ms).map(|task| Row { stage: Some(stage), task: Some(task), ..row() })
            })),
            _ => Box::new(application.executors.values().map(|executor| Row { executor: Some(executor), ..row() })),
        };
        self.send(rows, out).await
    }

    async fn send(&self, mut rows: Rows<'_>, out: &Sender<Result<RecordBatch>>) -> Result<()> {
        let columns = self.subject.columns();
        loop {
            let batch: Vec<Row> = rows.by_ref().take(BATCH_LEN).collect();
            let values = self.projection.iter().map(|index| columns[*index].1.values(&batch)).collect();
            let options = RecordBatchOptions::new().with_row_count(Some(batch.len()));
            if batch.is_empty()
                || out
                    .send(Ok(RecordBatch::try_new_with_options(self.schema.clone(), values, &options)?))
                    .await
                    .is_err()
            {
                return Ok(());
            }
        }
    }
}
