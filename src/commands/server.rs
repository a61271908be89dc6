//! The collector and the page, as a part of `up` and `serve`.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use archive::{Access, Location};
use async_trait::async_trait;
use incidents::IncidentLog;
use monitor::SendError;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use series::{Retention, RetentionOverride, Series};
use store::{DataDir, Member, MemoryLimits, Store};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;
use web::{
    AgentWatch, AppState, Bodies, Collector, HttpLink, Listener, Negotiator, OwnNames, TABLES, Tls, Token, Views,
};

use crate::ams_site::AmsSite;
use crate::settings::{self, Blame, Common, TOKEN_VARIABLE};
use crate::tables::{access_to, open_store};
use crate::terminal::{complain, say, say_unmasked};
use crate::viewing;
use control::ServerState;

const DEFAULT_ADDRESS: &str = "127.0.0.1:6188";
pub const TOKEN_FILE: &str = "token";
/// For requests that are under way at a stop.
const GRACE: Duration = Duration::from_secs(5);
const PARALLEL_SORTS: usize = 3;

/// Ready to serve.
pub struct Opened {
    listener: Listener,
    /// `None` if it only reads.
    control: Option<(Listener, Token)>,
    site: AppState,
    url: Url,
    /// `None` if the user chose the token.
    token_file: Option<PathBuf>,
    ignored_settings: Vec<String>,
}

pub struct Server {
    collector: Option<Arc<Collector>>,
    stop: CancellationToken,
    serving: JoinSet<()>,
    routines: JoinSet<std::convert::Infallible>,
}

struct InProcess(Arc<Collector>);

impl Opened {
    /// Takes a POST of metrics before any request is served.
    pub async fn accept(&self, body: Vec<u8>) -> anyhow::Result<()> {
        let collector = self.site.collector.as_ref().ok_or_else(|| anyhow!("this server records nothing"))?;
        collector.accept(body.into()).await?;
        Ok(collector.store.flush().await?)
    }
}

impl Server {
    pub async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        crate::memory::reuse_buffers();
        let (data_dir, budget) = (common.data_dir()?, settings.budget());
        let AmsSite { site: ams, spnego_keytab } =
            settings.ams_site.as_deref().map(AmsSite::read).transpose().blame("ams-site")?.unwrap_or_default();
        let keytab = settings.spnego_keytab.clone().map(|keytab| (keytab, "spnego-keytab"));
        let keytab = keytab.or(spnego_keytab.map(|keytab| (keytab, "ams-site")));
        let negotiator = keytab.map(|(keytab, flag)| negotiator(&keytab).blame(flag)).transpose()?;
        ensure!(
            !settings.read_only || settings.retention.wish() == RetentionOverride::default(),
            "--retention would change the archive; drop it or --read-only"
        );
        settings.history.iter().try_for_each(check_directory).blame("history")?;
        let (listener, chosen_token) = (listen(common, settings, &ams, &budget)?, chosen_token()?);
        let chosen_token = chosen_token.map(|token| token.require_strength(TOKEN_VARIABLE)).transpose()?;
        let recording = if settings.read_only { None } else { Some(claim(common).await?) };
        let (token, token_file) = match chosen_token {
            Some(token) => (token, None),
            None => (Token::from_file(&data_dir.join(TOKEN_FILE)).blame("data")?, Some(data_dir.join(TOKEN_FILE))),
        };
        let scheme = if settings.tls_cert.is_some() { "https" } else { "http" };
        let (url, peer_token) =
            (Url::parse(&format!("{scheme}://{}/", reachable(listener.address())))?, Token::random());

        let (cluster, store, control, recorder) = match recording {
            None => {
                let (cluster, store) = view(common, settings, &budget).await.blame("archive")?;
                (cluster, store, None, None)
            }
            Some((cluster, tables, access, lock)) => {
                let retention = RetentionOverride { at_least: ams.retention_days, ..settings.retention.wish() };
                let store = open_store(lock, &access, &tables, retention, budget.clone()).await?;
                store.join(member(common, scheme, listener.address(), &peer_token), Box::<HttpLink>::default()).await?;
                let control = open_control(common, &url, &cluster)?;
                (Some(cluster), Some(store), Some(control), Some(access))
            }
        };
        let store = store.map(Arc::new);
        let agents = match store.as_ref().zip(recorder.as_ref()) {
            Some((store, access)) => {
                Some(AgentWatch::new(store.clone(), IncidentLog::of_cluster(&common.cluster()?.1, access)?))
            }
            None => None,
        };
        let history = viewing::history(
            common,
            common.archive_or_default()?,
            cluster,
            settings.history.clone(),
            recorder,
            &budget,
        )?;
        let site = AppState {
            sql: sql::Engine::new(history.clone(), ams.rules.clone()),
            sql_limits: settings.sql_limits.or_default(&budget),
            collector: store.map(|store| Collector::new(store, ams.rules)),
            agents,
            views: Views::default(),
            bodies: Bodies::new(budget.share()),
            budget,
            history,
            gives_raw_logs: settings.raw_logs,
            sorting: Arc::new(Semaphore::new(PARALLEL_SORTS)),
            own_host: common.hostname().into(),
            token,
            peer_token,
            negotiator,
        };
        Ok(Opened { listener, control, site, url, token_file, ignored_settings: ams.ignored })
    }

    /// Under a service manager the output is a log, so only `up` and a terminal are shown the token.
    pub fn start(Opened { listener, control, site, url, token_file, ignored_settings }: Opened, is_up: bool) -> Self {
        if !ignored_settings.is_empty() {
            tracing::info!("these settings of ams-site.xml are ignored: {}", ignored_settings.join(", "));
        }
        match site.collector.as_ref().map(|collector| &collector.store) {
            None => say(&format!("Reading {}", site.history.settings().archive)),
            Some(store) if store.is_view() => {
                say(&format!("Reading {}; {}", store.location(), viewing::last_upload(store.last_upload_ms())));
            }
            Some(store) => {
                let (Retention { raw, minutes, hours, days, .. }, place) = (store.retention(), store.location());
                tracing::info!(
                    "recording metrics in {place}; days kept: raw {raw}, minutes {minutes}, hours {hours}, days {days}"
                );
            }
        }
        match token_file {
            Some(_) if is_up || std::io::stdout().is_terminal() => {
                say_unmasked(&format!("Open {url}?token={}", site.token.reveal_encoded()));
            }
            Some(file) => say(&format!("Open {url} and sign in with the token in {}", file.display())),
            None => say(&format!("Open {url} and sign in with the value of {TOKEN_VARIABLE}")),
        }
        let (collector, site, stop) = (site.collector.clone(), Arc::new(site), CancellationToken::new());
        let (mut serving, mut routines) = (JoinSet::new(), JoinSet::new());
        routines.spawn(site.history.clone().run());
        if let Some(agents) = site.agents.clone() {
            routines.spawn(agents.run());
        }
        serving.spawn(web::serve(listener, site.clone(), stop.clone()));
        if let Some((control, token)) = control {
            serving.spawn(web::serve_control(control, token, site, stop.clone()));
        }
        if let Some(store) = collector.as_ref().map(|collector| collector.store.clone()) {
            routines.spawn(async move { store.run().await });
        }
        Self { collector, stop, serving, routines }
    }

    pub fn collector(&self) -> Option<Box<dyn monitor::Collector>> {
        Some(Box::new(InProcess(self.collector.clone()?)))
    }

    pub async fn stop(mut self, deadline: Instant) -> bool {
        self.stop.cancel();
        timeout(GRACE, self.serving.join_all()).await.ok();
        self.routines.abort_all();
        let Some(store) = self.collector.as_ref().map(|collector| &collector.store) else { return true };
        let cause = match timeout_at(deadline, store.close()).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("time ran out while writing {}", store.location()),
        };
        complain(&format!(
            "not flushed: {cause}; the points stay in the data directory, and the next start delivers them"
        ));
        false
    }
}

#[async_trait]
impl monitor::Collector for InProcess {
    async fn send(&self, series: &[Series]) -> Result<(), SendError> {
        self.0.accept(ams::write_post(series).into()).await.map(drop).map_err(|error| SendError(error.to_string()))
    }
}

/// A viewer's own cluster and its metrics. It has none if the archive has several and none is named.
async fn view(
    common: &Common,
    settings: &settings::Server,
    budget: &MemoryLimits,
) -> anyhow::Result<(Option<String>, Option<Store>)> {
    let (archive, access, named) =
        (common.archive_or_default()?, common.access()?, common.cluster().ok().map(|(name, _)| name));
    match &viewing::clusters(&access, &archive, named.as_deref()).await?[..] {
        [only] => Ok((Some(only.clone()), viewing::store(&access, &archive, only, budget.clone()).await?)),
        _ if !settings.history.is_empty() => Ok((named.or_else(|| Some("local".into())), None)),
        [] => Err(viewing::holds_nothing(&archive)),
        _ => Ok((None, None)),
    }
}

/// Elsewhere a directory may appear only with its first log.
fn check_directory(directory: &Location) -> anyhow::Result<()> {
    if let Location::Local(path) = directory {
        path.read_dir()
            .map_err(|cause| archive::Error::io(format_args!("read the --history directory {directory}"), &cause))?;
    }
    Ok(())
}

/// The one in the environment.
pub fn chosen_token() -> anyhow::Result<Option<Token>> {
    let text = std::env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty());
    Ok(text.map(|text| Token::new(&text, TOKEN_VARIABLE)).transpose()?)
}

/// The port for commands on this data directory, which they find in its state.
fn open_control(common: &Common, url: &Url, cluster: &str) -> anyhow::Result<(Listener, Token)> {
    let (listener, token) = (Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None, Vec::new(), None)?, Token::random());
    let state = ServerState {
        url: url.clone(),
        archive: common.archive_or_default()?,
        cluster: cluster.to_owned(),
        control_address: listener.address(),
        control_token: token.reveal_encoded(),
    };
    state.save(&common.data_dir()?)?;
    Ok((listener, token))
}

/// A host's name may lead to another of its addresses than the one that is listened on, but a certificate needs it.
fn member(common: &Common, scheme: &str, address: SocketAddr, token: &Token) -> Member {
    let goes_by_name = address.ip().is_unspecified() || scheme == "https";
    let name = if goes_by_name || common.has_hostname() { common.hostname() } else { address.ip().to_string() };
    let authority = if goes_by_name { format!("{name}:{}", address.port()) } else { address.to_string() };
    Member { name, url: format!("{scheme}://{authority}"), token: token.reveal_encoded() }
}

/// The cluster's name, its tables, the access to them and the data directory, once all can be written.
async fn claim(common: &Common) -> anyhow::Result<(String, Location, Access, DataDir)> {
    let ((cluster, folder), data_dir) = (common.cluster()?, common.data_dir()?);
    agent::check_data_dir(&data_dir)?;
    let tables = folder.join(TABLES);
    let access = access_to(common, &tables).await.blame("archive")?;
    access.storage(&tables)?.check_writable().await.blame("archive")?;
    Ok((cluster, tables, access, Store::lock(&data_dir).blame("data")?))
}

fn listen(
    common: &Common,
    settings: &settings::Server,
    ams: &ams::AmsConfig,
    budget: &MemoryLimits,
) -> anyhow::Result<Listener> {
    if settings.tls_cert.is_none() && ams.needs_tls {
        let remedy = "export the collector's keystore as PEM (see docs/ambari.md), and give --tls-cert";
        return Err(anyhow!("ams-site.xml has HTTPS_ONLY; {remedy}")).blame("ams-site");
    }
    if settings.tls_cert.is_none() && settings.tls_key.is_some() {
        return Err(anyhow!("--tls-key needs --tls-cert")).blame("tls-key");
    }
    let load = |certificate: &PathBuf| Tls::load(certificate, settings.tls_key.as_ref().unwrap_or(certificate));
    let tls = settings.tls_cert.as_ref().map(load).transpose().blame("tls-cert")?;
    let of_ams = ams.address.as_deref().unwrap_or(DEFAULT_ADDRESS);
    let (address, flag) = match settings.listen {
        Some(address) => (Ok(address), "listen"),
        None => (settings::address(of_ams), "ams-site"),
    };
    let address = address.map_err(|remedy| anyhow!("cannot use the address in ams-site.xml: {remedy}")).blame(flag)?;
    let mut listener = Listener::bind(address, settings.spare_port, settings.allow.clone(), tls).blame(flag)?;

    let of_ams = of_ams.split(':').next().filter(|name| name.contains(char::is_alphabetic)).map(str::to_owned);
    let own = [common.hostname(), agent::full_host_name()].into_iter().chain(of_ams);
    listener.names = OwnNames(own.chain(settings.server_name.clone()).collect());
    // Each sink keeps a connection, and a process starts with leave for only 1,024 files.
    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files }).ok();
    let by_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4 * 3;
    listener.max_connections = by_files.min((budget.memory() / web::CONNECTION_BUFFER_LEN) as u64) as u32;
    Ok(listener)
}

fn negotiator(keytab: &Path) -> anyhow::Result<Arc<Negotiator>> {
    let bytes = std::fs::read(keytab)
        .map_err(|cause| archive::Error::io(format_args!("read the keytab {}", keytab.display()), &cause))?;
    ensure!(bytes.first() == Some(&5), "{} is not a keytab; give that of HTTP/<this host>", keytab.display());
    Ok(Arc::new(Negotiator::new(hadoop::Acceptor::new(keytab)?)))
}

fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}
