//! Checks a server's settings and opens everything that it needs, without serving a request yet.
//!
//! The order matters. Nothing is written until every setting has been checked, and each failure is attributed to the
//! flag that caused it.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use archive::Access;
use clock::Clock;
use control::ServerState;
use series::RetentionOverride;
use service::auth::{Accounts, Negotiator, Token};
use service::prometheus::RuleManager;
use service::queries::sql_limits;
use service::{
    AmsSite, DataDir, MemoryLimits, MetricTables, Notifier, Recording, Service, ServiceConfig, WritableTables,
};
use url::Url;
use web::{AccessLog, Credentials, Listener};

use super::{listen, users};
use crate::commands::clusters::check_history_path;
use crate::commands::token::{TOKEN_FILE, token_from_environment};
use crate::settings::{self, Blame, Common, TOKEN_VARIABLE};

const ACCESS_LOG_FILE: &str = "access.log";

/// A server that has bound its ports and opened its archive, and is ready to start.
pub struct Opened {
    pub service: Arc<Service>,
    pub(super) listener: Listener,
    /// The control port and its token. A viewer has none.
    pub(super) control: Option<(Listener, Token)>,
    pub(super) credentials: Credentials,
    /// The address that the user is told to open.
    pub url: Url,
    /// The file that holds the token, unless the user chose the token.
    pub(super) token_file: Option<PathBuf>,
    pub(super) ignored_ams_settings: Vec<String>,
}

/// A cluster whose archive and data directory have been shown to be writable.
struct WritableCluster {
    cluster: String,
    tables: WritableTables,
    data_dir: DataDir,
}

pub(super) async fn open(common: &Common, settings: &settings::Server) -> anyhow::Result<Opened> {
    crate::memory::reuse_buffers();
    let data_dir = common.data_dir()?;
    let limits = memory_limits(settings);
    crate::memory::trim_heaps_near(limits.memory());
    let ams_site = settings.ams_site.as_deref().map(AmsSite::read).transpose().blame("ams-site")?;
    let AmsSite { config: ams, spnego_keytab } = ams_site.unwrap_or_default();
    let negotiator = negotiator(settings, spnego_keytab)?;
    let retention = settings.retention.to_override();
    ensure!(
        !settings.read_only || retention == RetentionOverride::default(),
        "--retention would change the archive; drop it or --read-only"
    );
    settings.history.iter().try_for_each(check_history_path).blame("history")?;
    let prometheus_rules = RuleManager::load(&settings.rules, &settings.alertmanager).blame("rules")?;
    ensure!(
        !settings.read_only || !prometheus_rules.has_recording_rules(),
        "recording rules would change the archive; drop them or --read-only"
    );
    let listener = listen::bind(common, settings, &ams, limits.memory())?;
    let public_url = users::public_url(common, &settings.users, &listener)?;
    let (proxy, provider) = (users::proxy(&settings.users)?, users::provider(&settings.users, &public_url)?);
    let chosen_token = token_from_environment()?.map(|token| token.require_strength(TOKEN_VARIABLE)).transpose()?;
    let access = common.access().blame("archive")?;
    let writable = if settings.read_only { None } else { Some(probe_and_lock(common, access.clone()).await?) };

    let (token, token_file) = match chosen_token {
        Some(token) => (token, None),
        None => {
            let file = data_dir.join(TOKEN_FILE);
            (Token::from_file(&file).blame("data")?, Some(file))
        }
    };
    let credentials = Credentials {
        accounts: Accounts::new(token, &data_dir, users::acl_policy(&settings.users)),
        proxy,
        provider,
        access_log: access_log(common, settings, &data_dir).blame("access-log")?,
        is_behind_tls: public_url.scheme() == "https",
        peer_token: Token::random(),
        negotiator,
    };
    web::set_base_path(public_url.path().trim_end_matches('/'));
    let origin = public_url.origin().ascii_serialization();
    let link = move |explanation: &_| format!("{origin}{}", web::run_path(explanation));
    let notifier =
        settings.notify.clone().map(|url| Notifier::new(url, &data_dir, link)).transpose().blame("notify")?;
    let url = listen::local_url(&listener)?;
    let config = ServiceConfig {
        archive: common.archive_or_default()?,
        reads_archive: !settings.has_no_archive,
        access,
        data_dir: Some(data_dir),
        history_dirs: settings.history.clone(),
        rules: ams.rules,
        sql_limits: sql_limits(settings.sql_limits.sql_time_limit, settings.sql_limits.memory(), &limits),
        limits,
        promql_time_limit: settings.promql_time_limit,
        prometheus_rules,
        notifier,
        serves_raw_logs: settings.raw_logs,
        shows_logs: settings.show_logs,
        own_host: common.hostname().into(),
    };
    let (service, control) = match writable {
        None => {
            let named = common.cluster().ok().map(|(name, _)| name);
            (Service::open_viewer(config, named).await.blame("archive")?, None)
        }
        Some(WritableCluster { cluster, tables, data_dir }) => {
            let recording = Recording {
                cluster: cluster.clone(),
                tables,
                data_dir,
                retention: RetentionOverride { at_least: ams.retention_days, ..retention },
                member: listen::member(common, &listener, &credentials.peer_token),
            };
            let service = Service::open_recorder(config, recording).await?;
            (service, Some(open_control_port(common, &url, cluster)?))
        }
    };
    let service = Arc::new(service);
    let url = url.join(&format!("{}/", public_url.path().trim_end_matches('/')))?;
    Ok(Opened { service, listener, control, credentials, url, token_file, ignored_ams_settings: ams.ignored })
}

/// A viewer needs no disk of its own, as in a container. Its access log then goes to standard error.
fn access_log(common: &Common, settings: &settings::Server, data_dir: &Path) -> anyhow::Result<AccessLog> {
    let named = settings.users.access_log.as_ref();
    match crate::logging::open_file(named.unwrap_or(&data_dir.join(ACCESS_LOG_FILE)), common.log_file_size) {
        Err(_) if named.is_none() && settings.read_only => Ok(AccessLog::new(std::io::stderr())),
        opened => opened.map(AccessLog::new),
    }
}

fn memory_limits(settings: &settings::Server) -> MemoryLimits {
    let memory = settings.memory.unwrap_or_else(service::available_memory).max(settings::LEAST_MEMORY);
    MemoryLimits::new(memory as usize, settings.wal_limit.get())
}

/// The flag's keytab takes precedence over the one in `ams-site.xml`.
fn negotiator(settings: &settings::Server, ams_keytab: Option<PathBuf>) -> anyhow::Result<Option<Negotiator>> {
    let (keytab, flag) = match (settings.spnego_keytab.clone(), ams_keytab) {
        (Some(keytab), _) => (keytab, "spnego-keytab"),
        (None, Some(keytab)) => (keytab, "ams-site"),
        (None, None) => return Ok(None),
    };
    Negotiator::new(&keytab, Clock::system()).map(Some).blame(flag)
}

async fn probe_and_lock(common: &Common, access: Access) -> anyhow::Result<WritableCluster> {
    let (cluster, folder) = common.cluster()?;
    let data_dir = common.data_dir()?;
    agent::check_data_dir(&data_dir).blame("data")?;
    let tables = MetricTables::locate(access, &folder).await.blame("archive")?;
    let tables = tables.check_writable().await.blame("archive")?;
    Ok(WritableCluster { cluster, tables, data_dir: DataDir::lock(&data_dir).blame("data")? })
}

/// Binds the port for the commands on this machine, and tells them about it in `server.json`.
fn open_control_port(common: &Common, url: &Url, cluster: String) -> anyhow::Result<(Listener, Token)> {
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), None, Vec::new(), None)?;
    let token = Token::random();
    let state = ServerState {
        url: url.clone(),
        archive: common.archive_or_default()?,
        cluster,
        control_address: listener.address(),
        control_token: token.reveal_encoded(),
    };
    state.save(&common.data_dir()?)?;
    Ok((listener, token))
}
