//! Reads the ends of the container logs that may say why a run has failed.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use diagnosis::RunProfile;
use diagnosis::failure::ContainerLog;
use history::History;
use runs::{ContainerLogEnds, Notify};

use super::reading::{LogSink, read_masked};
use super::search::{ArchivedLog, ContainerLogs};

/// The error that ends a process is within this many bytes of its log's end.
const END_LEN: usize = 256 << 10;
/// A compressed log can be read only from its start, and may have gigabytes.
const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct LogEnds {
    pub history: Arc<History>,
}

struct Sink<'a> {
    logs: Vec<ContainerLog>,
    notify: &'a Notify,
}

#[async_trait]
impl ContainerLogEnds for LogEnds {
    async fn read(&self, run: &RunProfile, notify: &Notify) -> Vec<ContainerLog> {
        let mut sink = Sink { logs: Vec::new(), notify };
        if tokio::time::timeout(PATIENCE, self.read_into(run, &mut sink)).await.is_err() {
            notify(format!(
                "Its container logs were not all read in time. `howdah logs {}` prints them.",
                run.application
            ));
        }
        sink.logs
    }
}

impl LogEnds {
    /// Reads the logs of the last master, which is the driver in cluster mode, and those of the lost executors.
    async fn read_into(&self, run: &RunProfile, sink: &mut Sink<'_>) {
        let found = ContainerLogs::of_run(&self.history, &run.cluster, &run.application).await;
        let Some((mut found, _permit)) = found else { return };
        if let Some(problem) = found.problems.first() {
            (sink.notify)(format!("Some of its container logs cannot be read: {problem}"));
        }
        let master = found.logs.iter().map(|copy| copy.log.container).rfind(|container| container.is_of_master());
        found.logs.retain(|ArchivedLog { log, .. }| {
            let is_of_lost = run.executors.lost.iter().any(|lost| lost.container == Some(log.container.to_string()));
            (Some(log.container) == master || is_of_lost) && matches!(&*log.name, "stdout" | "stderr" | "syslog")
        });
        read_masked(&found.logs, sink).await.ok();
    }
}

impl LogSink for Sink<'_> {
    fn begin(&mut self, ArchivedLog { log, .. }: &ArchivedLog) -> io::Result<()> {
        let (container, is_of_driver) = (log.container.to_string(), log.container.is_of_master());
        self.logs.push(ContainerLog { container, is_of_driver, text: String::new() });
        Ok(())
    }

    fn text(&mut self, more: &str) -> io::Result<()> {
        if let Some(ContainerLog { text, .. }) = self.logs.last_mut() {
            text.push_str(more);
            if text.len() > 2 * END_LEN {
                text.drain(..text.floor_char_boundary(text.len() - END_LEN));
            }
        }
        Ok(())
    }

    fn end(&mut self, _: &ArchivedLog, failure: Option<&container_logs::Error>) -> io::Result<()> {
        failure.inspect(|error| (self.notify)(format!("One of its container logs cannot be read to its end: {error}")));
        Ok(())
    }
}
