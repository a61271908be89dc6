//! The collector and the page, as a part of `up` and `serve`.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use archive::{Access, Location};
use async_trait::async_trait;
use monitor::SendError;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use series::{Retention, RetentionWish, Series};
use store::{DataDir, Member, Store};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;
use web::{Collector, HttpLink, Listener, Negotiator, Site, TABLES, Tls, Token, Views};

use super::daemon::Serving;
use crate::ams_site::AmsSite;
use crate::settings::{self, Common};
use crate::state::{ServerState, StateFile};
use crate::terminal::{complain, say};
use crate::viewing;

const DEFAULT_ADDRESS: &str = "127.0.0.1:6188";
pub const TOKEN_FILE: &str = "token";
pub const TOKEN_VARIABLE: &str = "HOWDAH_TOKEN";
/// For requests that are under way at a stop.
const GRACE: Duration = Duration::from_secs(5);
const PARALLEL_SORTS: usize = 3;

/// Ready to serve.
pub struct Opened {
    listener: Listener,
    /// `None` if it only reads.
    control: Option<(Listener, Token)>,
    site: Site,
    url: Url,
    /// `None` if the user chose the token.
    token_file: Option<PathBuf>,
    ignored_settings: Vec<String>,
}

pub struct Server {
    collector: Option<Arc<Collector>>,
    stop: CancellationToken,
    serving: JoinSet<std::io::Result<()>>,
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

impl Serving for Server {
    type Opened = Opened;

    async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        crate::memory::reuse_buffers();
        let data_dir = common.data_dir()?;
        let AmsSite { site: ams, spnego_keytab } =
            settings.ams_site.as_deref().map(AmsSite::read).transpose()?.unwrap_or_default();
        let negotiator =
            settings.spnego_keytab.as_ref().or(spnego_keytab.as_ref()).map(|keytab| negotiator(keytab)).transpose()?;
        ensure!(
            !settings.read_only || settings.retention.wish() == RetentionWish::default(),
            "--retention would change the archive; drop it or --read-only"
        );
        let recording = if settings.read_only { None } else { Some((common.cluster()?, Store::lock(&data_dir)?)) };
        settings.history.iter().try_for_each(check_directory)?;
        let listener = listen(settings, &ams)?;
        let (token, token_file) = match chosen_token()? {
            Some(token) => (token, None),
            None => (Token::from_file(&data_dir.join(TOKEN_FILE))?, Some(data_dir.join(TOKEN_FILE))),
        };
        let scheme = if settings.tls_cert.is_some() { "https" } else { "http" };
        let (url, peer_token) =
            (Url::parse(&format!("{scheme}://{}/", reachable(listener.address())))?, Token::random());

        let (cluster, store, control, recorder) = match recording {
            None => view(common, settings).await.map(|(cluster, store)| (cluster, store, None, None))?,
            Some(((cluster, folder), lock)) => {
                let retention = RetentionWish { at_least: ams.retention_days, ..settings.retention.wish() };
                let (store, access) = open_store(common, lock, &folder.join(TABLES), retention).await?;
                store.join(member(common, scheme, listener.address(), &peer_token), Box::<HttpLink>::default()).await?;
                let control = open_control(common, &url, &cluster)?;
                (Some(cluster), Some(store), Some(control), Some(access))
            }
        };
        let history =
            viewing::history(common, common.archive_or_default()?, cluster, settings.history.clone(), recorder)?;
        let site = Site {
            sql: sql::Engine::new(history.clone(), ams.rules.clone()),
            sql_limits: settings.sql_limits.or_default(),
            collector: store.map(|store| Collector::new(Arc::new(store), ams.rules)),
            views: Views::default(),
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
    fn start(Opened { listener, control, site, url, token_file, ignored_settings }: Opened, is_up: bool) -> Self {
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
        say(&match token_file {
            Some(_) if is_up || std::io::stdout().is_terminal() => {
                format!("Open {url}?token={}", site.token.reveal_encoded())
            }
            Some(file) => format!("Open {url} with ?token= and the token in {}", file.display()),
            None => format!("Open {url} with ?token= and the value of {TOKEN_VARIABLE}"),
        });
        let (collector, site, stop) = (site.collector.clone(), Arc::new(site), CancellationToken::new());
        let (mut serving, mut routines) = (JoinSet::new(), JoinSet::new());
        routines.spawn(site.history.clone().run());
        serving.spawn(web::serve(listener, site.clone(), stop.clone().cancelled_owned()));
        if let Some((control, token)) = control {
            serving.spawn(web::serve_control(control, token, site, stop.clone().cancelled_owned()));
        }
        if let Some(store) = collector.as_ref().map(|collector| collector.store.clone()) {
            routines.spawn(async move { store.run().await });
        }
        Self { collector, stop, serving, routines }
    }

    fn collector(&self) -> Option<Box<dyn monitor::Collector>> {
        Some(Box::new(InProcess(self.collector.clone()?)))
    }

    async fn stop(mut self, deadline: Instant) -> bool {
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
async fn view(common: &Common, settings: &settings::Server) -> anyhow::Result<(Option<String>, Option<Store>)> {
    let (archive, access, named) =
        (common.archive_or_default()?, common.access()?, common.cluster().ok().map(|(name, _)| name));
    match &viewing::clusters(&access, &archive, named.as_deref()).await?[..] {
        [only] => Ok((Some(only.clone()), viewing::store(&access, &archive, only).await?)),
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
    let (listener, token) = (Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Vec::new(), None)?, Token::random());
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

/// Upkeep rewrites files, so a cluster whose tables have a KMS key keeps it where none is given. The access has that key.
pub async fn open_store(
    common: &Common,
    lock: DataDir,
    tables: &Location,
    retention: RetentionWish,
) -> anyhow::Result<(Store, Access)> {
    let access = common.access()?;
    let kms_key = match access.kms_key.clone() {
        None => Store::kms_key_of(&*access.storage(tables)?).await?,
        given => given,
    };
    let access = Access { kms_key: kms_key.clone(), ..access };
    Ok((Store::open(lock, access.storage(tables)?, retention, kms_key).await?, access))
}

fn listen(settings: &settings::Server, ams: &ams::Site) -> anyhow::Result<Listener> {
    ensure!(
        settings.tls_cert.is_some() || !ams.needs_tls,
        "ams-site.xml has HTTPS_ONLY; export the collector's keystore as PEM (see docs/ambari.md), and give --tls-cert"
    );
    ensure!(settings.tls_cert.is_some() || settings.tls_key.is_none(), "--tls-key needs --tls-cert");
    // Each sink keeps a connection, and a process starts with leave for only 1,024 files.
    let open_files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: open_files.maximum, ..open_files }).ok();
    let load = |certificate: &PathBuf| Tls::load(certificate, settings.tls_key.as_ref().unwrap_or(certificate));
    let address = match settings.listen {
        Some(address) => address,
        None => settings::address(ams.address.as_deref().unwrap_or(DEFAULT_ADDRESS))
            .map_err(|remedy| anyhow!("cannot use the address in ams-site.xml: {remedy}"))?,
    };
    Ok(Listener::bind(address, settings.allow.clone(), settings.tls_cert.as_ref().map(load).transpose()?)?)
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
