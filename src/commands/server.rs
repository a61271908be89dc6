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
use series::{Retention, RetentionWish, Series};
use store::{DataDir, Member, Store};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;
use web::{Collector, HttpLink, Listener, Negotiator, Site, Tls, Token};

use super::daemon::Serving;
use crate::ams_site::AmsSite;
use crate::settings::{self, Common};
use crate::state::{ServerState, StateFile};
use crate::terminal::{complain, say};
use crate::viewing;

/// Below a cluster's folder.
pub const TABLES: &str = "metrics";
const DEFAULT_ADDRESS: &str = "127.0.0.1:6188";
pub const TOKEN_FILE: &str = "token";
pub const TOKEN_VARIABLE: &str = "HOWDAH_TOKEN";
/// For requests that are under way at a stop.
const GRACE: Duration = Duration::from_secs(5);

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
    collector: Arc<Collector>,
    stop: CancellationToken,
    serving: JoinSet<std::io::Result<()>>,
    routine: JoinHandle<std::convert::Infallible>,
}

struct InProcess(Arc<Collector>);

impl Serving for Server {
    type Opened = Opened;

    async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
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
        let listener = listen(settings, &ams).await?;
        let (token, token_file) = match chosen_token()? {
            Some(token) => (token, None),
            None => (Token::from_file(&data_dir.join(TOKEN_FILE))?, Some(data_dir.join(TOKEN_FILE))),
        };
        let scheme = if settings.tls_cert.is_some() { "https" } else { "http" };
        let (url, peer_token) =
            (Url::parse(&format!("{scheme}://{}/", reachable(listener.address())))?, Token::random());

        let (cluster, store, control) = match recording {
            None => viewing::open(common).await.map(|(cluster, store)| (cluster, store, None))?,
            Some(((cluster, folder), lock)) => {
                let retention = RetentionWish { at_least: ams.retention_days, ..settings.retention.wish() };
                let store = open_store(common, lock, &folder.join(TABLES), retention).await?;
                store.join(member(common, scheme, listener.address(), &peer_token), Box::<HttpLink>::default()).await?;
                let control = open_control(common, &url, &cluster).await?;
                (cluster, store, Some(control))
            }
        };
        let store = Arc::new(store);
        let site = Site {
            sql: sql::Engine::new(store.clone(), ams.rules.clone(), cluster.clone()),
            sql_limits: settings.sql_limits.or_default(),
            collector: Collector::new(store, ams.rules),
            own_host: common.hostname().into(),
            cluster,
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
        let store = &site.collector.store;
        if store.is_view() {
            say(&format!("Reading {}; {}", store.location(), viewing::last_upload(store.last_upload_ms())));
        } else {
            let Retention { raw, minutes, hours, days, .. } = store.retention();
            let place = store.location();
            tracing::info!(
                "recording metrics in {place}; days kept: raw {raw}, minutes {minutes}, hours {hours}, days {days}"
            );
        }
        say(&match token_file {
            Some(_) if is_up || std::io::stdout().is_terminal() => {
                format!("Open {url}?token={}", site.token.reveal_encoded())
            }
            Some(file) => format!("Open {url} with ?token= and the token in {}", file.display()),
            None => format!("Open {url} with ?token= and the value of {TOKEN_VARIABLE}"),
        });
        let (collector, site, stop) = (site.collector.clone(), Arc::new(site), CancellationToken::new());
        let mut serving = JoinSet::new();
        serving.spawn(web::serve(listener, site.clone(), stop.clone().cancelled_owned()));
        if let Some((control, token)) = control {
            serving.spawn(web::serve_control(control, token, site, stop.clone().cancelled_owned()));
        }
        let store = collector.store.clone();
        Self { collector, stop, serving, routine: tokio::spawn(async move { store.run().await }) }
    }

    fn collector(&self) -> Box<dyn monitor::Collector> {
        Box::new(InProcess(self.collector.clone()))
    }

    async fn stop(self, deadline: Instant) -> bool {
        self.stop.cancel();
        timeout(GRACE, self.serving.join_all()).await.ok();
        self.routine.abort();
        let store = &self.collector.store;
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

/// The one in the environment.
pub fn chosen_token() -> anyhow::Result<Option<Token>> {
    let text = std::env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty());
    Ok(text.map(|text| Token::new(&text, TOKEN_VARIABLE)).transpose()?)
}

/// The port for commands on this data directory, which they find in its state.
async fn open_control(common: &Common, url: &Url, cluster: &str) -> anyhow::Result<(Listener, Token)> {
    let (listener, token) = (Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Vec::new(), None).await?, Token::random());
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

/// Upkeep rewrites files, so tables that have a KMS key keep it where none is given.
pub async fn open_store(
    common: &Common,
    lock: DataDir,
    tables: &Location,
    retention: RetentionWish,
) -> anyhow::Result<Store> {
    let access = common.access()?;
    let kms_key = match access.kms_key.clone() {
        None => Store::kms_key_of(&*access.storage(tables)?).await?,
        given => given,
    };
    let storage = Access { kms_key: kms_key.clone(), ..access }.storage(tables)?;
    Ok(Store::open(lock, storage, retention, kms_key).await?)
}

async fn listen(settings: &settings::Server, ams: &ams::Site) -> anyhow::Result<Listener> {
    ensure!(
        settings.tls_cert.is_some() || !ams.needs_tls,
        "ams-site.xml has HTTPS_ONLY; export the collector's keystore as PEM (see docs/ambari.md), and give --tls-cert"
    );
    ensure!(settings.tls_cert.is_some() || settings.tls_key.is_none(), "--tls-key needs --tls-cert");
    let load = |certificate: &PathBuf| Tls::load(certificate, settings.tls_key.as_ref().unwrap_or(certificate));
    let address = match settings.listen {
        Some(address) => address,
        None => settings::address(ams.address.as_deref().unwrap_or(DEFAULT_ADDRESS))
            .map_err(|remedy| anyhow!("cannot use the address in ams-site.xml: {remedy}"))?,
    };
    Ok(Listener::bind(address, settings.allow.clone(), settings.tls_cert.as_ref().map(load).transpose()?).await?)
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
