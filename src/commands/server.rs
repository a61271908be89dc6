//! The collector and the page, as a part of `up` and `serve`.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use store::Store;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use url::Url;
use web::{Listener, Site, Token};

use crate::settings::{self, Common};
use crate::state::{ServerState, StateFile};
use crate::terminal::{complain, say};

const TOKEN_VARIABLE: &str = "HOWDAH_TOKEN";
/// For requests that are under way at a stop.
const GRACE: Duration = Duration::from_secs(5);

/// Ready to serve.
pub struct Opened {
    listener: Listener,
    site: Site,
    url: Url,
    /// `None` if the user chose the token.
    token_file: Option<PathBuf>,
}

pub struct Server {
    store: Arc<Store>,
    stop: CancellationToken,
    serving: JoinHandle<std::io::Result<()>>,
    flushing: JoinHandle<std::convert::Infallible>,
}

impl Server {
    pub async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
        let (data_dir, (cluster, folder)) = (common.data_dir()?, common.cluster()?);
        let tables = folder.join("metrics");
        let storage = common.access()?.storage(&tables)?;
        let lock = Store::lock(&data_dir)?;
        let listener = Listener::bind(settings.listen, settings.allow.clone()).await?;
        let (token, token_file) = match std::env::var(TOKEN_VARIABLE) {
            Ok(text) if !text.is_empty() => (Token::new(&text, TOKEN_VARIABLE)?, None),
            _ => (Token::from_file(&data_dir.join("token"))?, Some(data_dir.join("token"))),
        };
        let store = Arc::new(Store::open(lock, storage).await?);
        let url = Url::parse(&format!("http://{}/", reachable(listener.address())))?;
        ServerState { url: url.clone(), tables }.save(&data_dir)?;
        Ok(Opened {
            listener,
            site: Site { store, cluster, own_host: common.hostname().into(), token },
            url,
            token_file,
        })
    }

    pub fn store(&self) -> Arc<Store> {
        self.store.clone()
    }

    /// True if every acknowledged point is in the archive.
    pub async fn stop(self, deadline: Instant) -> bool {
        self.stop.cancel();
        timeout(GRACE, self.serving).await.ok();
        self.flushing.abort();
        let cause = match timeout_at(deadline, self.store.close()).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("time ran out while writing {}", self.store.location()),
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
        let Self { listener, site, url, token_file } = self;
        tracing::info!("recording metrics in {}", site.store.location());
        say(&match token_file {
            Some(_) if is_up || std::io::stdout().is_terminal() => {
                format!("Open {url}?token={}", site.token.reveal_encoded())
            }
            Some(file) => format!("Open {url} with ?token= and the token in {}", file.display()),
            None => format!("Open {url} with ?token= and the value of {TOKEN_VARIABLE}"),
        });
        let (store, stop) = (site.store.clone(), CancellationToken::new());
        let serving = tokio::spawn(web::serve(listener, site, stop.clone().cancelled_owned()));
        let flushing = tokio::spawn({
            let store = store.clone();
            async move { store.keep_flushing().await }
        });
        Server { store, stop, serving, flushing }
    }
}

fn reachable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(ip) if ip.is_unspecified() => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}
