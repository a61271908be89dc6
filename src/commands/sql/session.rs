//! Where queries are answered: by a server, or from an archive in this process.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use monitor::HttpError;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use serde_json::Value;
use sql::{Answer, Engine};
use store::Store;
use url::{Host, Url};
use web::{SQL_PATH, SqlRequest, Token};

use crate::commands::server::{TOKEN_FILE, chosen_token};
use crate::settings::{Common, Reading, SqlLimits, TOKEN_VARIABLE};
use crate::terminal::remark;
use crate::viewing;
use control::ServerState;

const CONNECT_TIME: Duration = Duration::from_secs(10);

pub struct Session {
    backend: Backend,
    limits: SqlLimits,
}

enum Backend {
    Server { client: Client, url: Url, token: String, cluster: Option<String> },
    Archive { engine: Box<Engine>, cluster: String, store: Option<Arc<Store>>, opened: std::time::Instant },
}

impl Session {
    /// Like `verify`, it needs none of the flags of the server that runs on this data directory.
    pub async fn open(common: &Common, Reading { server, limits, .. }: &Reading) -> anyhow::Result<Self> {
        let backend = match server {
            Some(url) => Backend::server(url.clone(), token_for(common, url)?, common.cluster.clone())?,
            None => Backend::of_data_dir(common).await?,
        };
        Ok(Self { backend, limits: *limits })
    }

    /// Notices go to standard error.
    pub async fn ask(&self, query: &str) -> anyhow::Result<Answer> {
        let answer = match &self.backend {
            Backend::Archive { engine, cluster, store, opened } => {
                if let Some(store) = store.as_ref().filter(|_| opened.elapsed() > Duration::from_secs(1)) {
                    store.refresh().await?;
                }
                engine.run(cluster, store.clone(), query, self.limits.or_default(&viewing::budget())).await?
            }
            Backend::Server { client, url, token, cluster } => {
                let request = SqlRequest {
                    query: query.to_owned(),
                    cluster: cluster.clone(),
                    time_limit_ms: self.limits.sql_time_limit.map(|limit| limit.as_millis() as u64),
                    memory_limit: self.limits.memory(),
                };
                post(client, url, token, &request).await?
            }
        };
        answer.notices.iter().for_each(|notice| remark(&format!("notice: {notice}")));
        Ok(answer)
    }
}

impl Backend {
    fn server(url: Url, token: String, cluster: Option<String>) -> anyhow::Result<Self> {
        let builder = Client::builder().no_proxy().redirect(Policy::none()).connect_timeout(CONNECT_TIME);
        let client = if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }.build()?;
        Ok(Self::Server { client, url, token, cluster })
    }

    async fn of_data_dir(common: &Common) -> anyhow::Result<Self> {
        let data_dir = common.data_dir().ok();
        let state = data_dir.as_ref().map(|dir| ServerState::load(dir)).transpose()?.flatten();
        let state = state.filter(|state| common.archive.as_ref().is_none_or(|archive| *archive == state.archive));
        let (archive, named) = match data_dir.zip(state) {
            None => (common.archive_or_default()?, common.cluster().ok().map(|(name, _)| name)),
            Some((_, state)) if common.cluster.as_ref().is_some_and(|cluster| *cluster != state.cluster) => {
                (state.archive, common.cluster.clone())
            }
            Some((data_dir, state)) if Store::is_running(&data_dir) => {
                return Self::server(format!("http://{}", state.control_address).parse()?, state.control_token, None);
            }
            Some((data_dir, state)) => {
                if Store::has_unflushed_points(&data_dir)? {
                    remark(&format!(
                        "notice: points that wait in {} are missing until its server runs",
                        data_dir.display()
                    ));
                }
                (state.archive, Some(state.cluster))
            }
        };
        let access = common.access()?;
        let cluster = match &viewing::clusters(&access, &archive, named.as_deref()).await?[..] {
            [] => return Err(viewing::holds_nothing(&archive)),
            [only] => only.clone(),
            several => bail!("{archive} holds several clusters; choose one with --cluster: {}", several.join(", ")),
        };
        let budget = viewing::budget();
        let store = viewing::store(&access, &archive, &cluster, budget.clone()).await?.map(Arc::new);
        remark(&format!(
            "cluster {cluster}, {}",
            viewing::last_upload(store.as_ref().and_then(|store| store.last_upload_ms()))
        ));
        let history = viewing::history(common, archive, Some(cluster.clone()), Vec::new(), None, &budget)?;
        let engine = Engine::new(history, ams::Rules::default()).into();
        Ok(Self::Archive { engine, cluster, store, opened: std::time::Instant::now() })
    }
}

/// The token of this data directory goes to no other machine.
fn token_for(common: &Common, url: &Url) -> anyhow::Result<String> {
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let file = common.data_dir().ok().map(|dir| dir.join(TOKEN_FILE)).filter(|file| is_local && file.exists());
    let token = match chosen_token()? {
        None => file.map(|file| Token::from_file(&file)).transpose()?,
        chosen => chosen,
    };
    Ok(token.with_context(|| format!("{url} needs a token; put it in {TOKEN_VARIABLE}"))?.reveal().to_owned())
}

async fn post(client: &Client, url: &Url, token: &str, request: &SqlRequest) -> anyhow::Result<Answer> {
    let silent = |cause| anyhow!("the server at {url} does not answer ({}); check --server", HttpError::from(cause));
    let reply = client.post(url.join(SQL_PATH)?).bearer_auth(token).json(request).send().await.map_err(silent)?;
    match reply.status() {
        StatusCode::OK => reply.json().await.map_err(silent),
        StatusCode::UNAUTHORIZED => bail!("{url} refuses the token; put that server's in {TOKEN_VARIABLE}"),
        StatusCode::PAYLOAD_TOO_LARGE => bail!("the query is longer than 1 MiB"),
        status => match reply.json::<Value>().await.unwrap_or_default()["message"].as_str() {
            Some(message) => bail!("{message}"),
            None => bail!("{url} answers {status}; check that it is a howdah server"),
        },
    }
}
