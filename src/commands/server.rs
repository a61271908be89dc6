//! The collector and the page, as a part of `up` and `serve`.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use archive::{Access, Location};
use series::{Retention, RetentionWish};
use store::{DataDir, Store};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;
use web::{Collector, Listener, Negotiator, Site, Tls, Token};

use crate::ams_site::AmsSite;
use crate::settings::{self, Common};
use crate::state::{ServerState, StateFile};
use crate::terminal::{complain, say};

/// Below a cluster's folder.
pub const TABLES: &str = "metrics";
const DEFAULT_ADDRESS: &str = "127.0.0.1:6188";
const TOKEN_VARIABLE: &str = "HOWDAH_TOKEN";
/// For requests that are under way at a stop.
const GRACE: Duration = Duration::from_secs(5);

/// Ready to serve.
pub struct Opened {
    listener: Listener,
    control: (Listener, Token),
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

impl Server {
    pub async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
        let (data_dir, (cluster, folder)) = (common.data_dir()?, common.cluster()?);
        let AmsSite { site: ams, spnego_keytab } =
            settings.ams_site.as_deref().map(AmsSite::read).transpose()?.unwrap_or_default();
        let negotiator =
            settings.spnego_keytab.as_ref().or(spnego_keytab.as_ref()).map(|keytab| negotiator(keytab)).transpose()?;
        let lock = Store::lock(&data_dir)?;
        let listener = listen(settings, &ams).await?;
        let (token, token_file) = match std::env::var(TOKEN_VARIABLE) {
            Ok(text) if !text.is_empty() => (Token::new(&text, TOKEN_VARIABLE)?, None),
            _ => (Token::from_file(&data_dir.join("token"))?, Some(data_dir.join("token"))),
        };
        let mut retention = RetentionWish { at_least: ams.retention_days, ..RetentionWish::default() };
        settings.retention.iter().for_each(|&(kind, days)| retention.exactly[kind] = Some(days));
        let store = open_store(common, lock, &folder.join(TABLES), retention).await?;

        let scheme = if settings.tls_cert.is_some() { "https" } else { "http" };
        let url = Url::parse(&format!("{scheme}://{}/", reachable(listener.address())))?;
        let control = (Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Vec::new(), None).await?, Token::random());
        let state = ServerState {
            url: url.clone(),
            archive: common.archive_or_default()?,
            cluster: cluster.clone(),
            control_address: control.0.address(),
            control_token: control.1.reveal_encoded(),
        };
        state.save(&data_dir)?;
        let collector = Collector::new(store, ams.rules);
        let site = Site { collector, cluster, own_host: common.hostname().into(), token, negotiator };
        Ok(Opened { listener, control, site, url, token_file, ignored_settings: ams.ignored })
    }

    pub fn collector(&self) -> Arc<Collector> {
        self.collector.clone()
    }

    /// True if every acknowledged point is in the archive.
    pub async fn stop(self, deadline: Instant) -> bool {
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

impl Opened {
    /// Under a service manager the output is a log, so only `up` and a terminal are shown the token.
    pub fn start(self, is_up: bool) -> Server {
        let Self { listener, control: (control, control_token), site, url, token_file, ignored_settings } = self;
        if !ignored_settings.is_empty() {
            tracing::info!("these settings of ams-site.xml are ignored: {}", ignored_settings.join(", "));
        }
        let Retention { raw, minutes, hours, days, .. } = site.collector.store.retention();
        tracing::info!(
            "recording metrics in {}; days kept: raw {raw}, minutes {minutes}, hours {hours}, days {days}",
            site.collector.store.location()
        );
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
        serving.spawn(web::serve_control(control, control_token, site, stop.clone().cancelled_owned()));
        let routine = tokio::spawn({
            let collector = collector.clone();
            async move { collector.store.run().await }
        });
        Server { collector, stop, serving, routine }
    }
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
