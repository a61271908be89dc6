//! Runs queries on a server, or in this process.

use std::cell::Cell;
use std::io::IsTerminal;

use anyhow::ensure;
use reqwest::Method;
use service::CommandConfig;
use service::queries::{Answer, LocalSql, SqlRequest};
use tokio::time::Instant;

use super::output::print;
use crate::commands::clusters::describe_last_upload;
use crate::commands::reader::{Extent, Reader, Remote};
use crate::settings::{Common, Format, Reading};
use crate::terminal::{count, remark};

pub enum Session {
    /// `request` has all but the query.
    Remote {
        server: Box<Remote>,
        request: SqlRequest,
    },
    Local {
        sql: Box<LocalSql>,
        has_shown_last_upload: Cell<bool>,
    },
}

impl Session {
    pub async fn open(common: &Common, reading: &Reading, extent: Extent) -> anyhow::Result<Self> {
        let (all_clusters, time_limit, memory_limit) =
            (extent.all_clusters, reading.limits.sql_time_limit, reading.limits.memory());
        Ok(match Reader::choose(common, reading.server.as_ref(), extent)? {
            Reader::Remote(server) => {
                let cluster = server.cluster.clone().filter(|_| !all_clusters);
                let time_limit_ms = time_limit.map(|limit| limit.as_millis() as u64);
                Self::Remote {
                    server,
                    request: SqlRequest { query: String::new(), cluster, all_clusters, time_limit_ms, memory_limit },
                }
            }
            Reader::Local(config) => {
                let sql = LocalSql::open(CommandConfig { time_limit, memory_limit, ..*config }).await?;
                Self::Local { sql: sql.into(), has_shown_last_upload: Cell::new(false) }
            }
        })
    }

    /// Runs one statement, and prints its notices to standard error.
    pub async fn run(&self, query: &str) -> anyhow::Result<Answer> {
        let answer = match self {
            Self::Remote { server, request } => {
                let request = SqlRequest { query: query.to_owned(), cluster: request.cluster.clone(), ..*request };
                let answer: Answer = server.send(server.request(Method::POST, &["api", "sql"]).json(&request)).await?;
                ensure!(
                    answer.all_clusters == request.all_clusters,
                    "{} is too old for --all-clusters; upgrade it",
                    server.url
                );
                answer
            }
            Self::Local { sql, has_shown_last_upload } => {
                let answer = sql.run(query).await?;
                if let Some((cluster, time_ms)) = sql.last_upload()
                    && !has_shown_last_upload.replace(true)
                {
                    remark(&format!("cluster {cluster}, {}", describe_last_upload(time_ms)));
                }
                answer
            }
        };
        answer.notices.iter().for_each(|notice| remark(&format!("notice: {notice}")));
        Ok(answer)
    }

    /// Runs one statement and prints its rows. A person at a terminal is also told what the query cost.
    pub(super) async fn run_and_print(&self, query: &str, format: Format) -> anyhow::Result<()> {
        let start = Instant::now();
        let answer = self.run(query).await?;
        let seconds = start.elapsed().as_secs_f64();
        print(&answer, format)?;
        if format == Format::Table && std::io::stderr().is_terminal() {
            let [rows, rows_read] = [answer.rows.len(), answer.rows_read].map(|rows| count(rows, "row"));
            remark(&format!("{rows} in {seconds:.3} s; read {rows_read} of {}", count(answer.files_read, "file")));
        }
        Ok(())
    }
}
