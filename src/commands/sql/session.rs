//! Chooses where queries run: on the server of `--server`, on this machine's server, or in this process.

use std::io::IsTerminal;

use anyhow::Context;
use archive::Location;
use control::ServerState;
use control::data_dir::{has_unflushed_points, is_running};
use service::auth::Token;
use service::queries::{Answer, LocalSql};
use tokio::time::Instant;
use url::{Host, Url};

use super::output::print;
use super::remote::RemoteSql;
use crate::commands::clusters::describe_last_upload;
use crate::commands::token::{TOKEN_FILE, token_from_environment};
use crate::settings::{Common, Format, Reading, SqlLimits, TOKEN_VARIABLE};
use crate::terminal::{count, remark};

pub enum Session {
    Remote(Box<RemoteSql>),
    Local(Box<LocalSql>),
}

impl Session {
    /// The archive and the cluster default to those of this machine's server, so its flags need not be repeated.
    pub async fn open(common: &Common, reading: &Reading) -> anyhow::Result<Self> {
        let limits = reading.limits;
        if let Some(url) = &reading.server {
            let remote = RemoteSql::new(url.clone(), token_for(common, url)?, common.cluster.clone(), limits)?;
            return Ok(Self::Remote(remote.into()));
        }
        let data_dir = common.data_dir().ok();
        let server = data_dir.as_deref().map(ServerState::load).transpose()?.flatten();
        let server = server.filter(|server| common.archive.as_ref().is_none_or(|archive| *archive == server.archive));
        let Some((data_dir, server)) = data_dir.zip(server) else {
            let named = common.cluster().ok().map(|(name, _)| name);
            return Self::local(common, common.archive_or_default()?, named.as_deref(), limits).await;
        };
        if let Some(other) = common.cluster.as_deref().filter(|cluster| *cluster != server.cluster) {
            return Self::local(common, server.archive, Some(other), limits).await;
        }
        if is_running(&data_dir) {
            let url = format!("http://{}", server.control_address).parse()?;
            return Ok(Self::Remote(RemoteSql::new(url, server.control_token, None, limits)?.into()));
        }
        if has_unflushed_points(&data_dir)? {
            remark(&format!("notice: points that wait in {} are missing until its server runs", data_dir.display()));
        }
        Self::local(common, server.archive, Some(&server.cluster), limits).await
    }

    /// Runs one statement, and prints its notices to standard error.
    pub async fn run(&self, query: &str) -> anyhow::Result<Answer> {
        let answer = match self {
            Self::Remote(remote) => remote.run(query).await?,
            Self::Local(local) => local.run(query).await?,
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

    async fn local(
        common: &Common,
        archive: Location,
        cluster: Option<&str>,
        limits: SqlLimits,
    ) -> anyhow::Result<Self> {
        let data_dir = common.data_dir().ok();
        let local =
            LocalSql::open(common.access()?, archive, cluster, data_dir, limits.sql_time_limit, limits.memory())
                .await?;
        remark(&format!("cluster {}, {}", local.cluster(), describe_last_upload(local.last_upload_ms())));
        Ok(Self::Local(local.into()))
    }
}

/// The token in the environment, or else that of this data directory. The latter is never sent to another machine.
fn token_for(common: &Common, url: &Url) -> anyhow::Result<String> {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let file = common.data_dir().ok().map(|dir| dir.join(TOKEN_FILE)).filter(|file| is_local && file.exists());
    let token = match token_from_environment()? {
        None => file.map(|file| Token::from_file(&file)).transpose()?,
        chosen => chosen,
    };
    Ok(token.with_context(|| format!("{url} needs a token; put it in {TOKEN_VARIABLE}"))?.reveal().to_owned())
}
