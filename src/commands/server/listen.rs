//! Binds the server's main port as the flags and `ams-site.xml` say, and works out the addresses that lead to it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ams::AmsConfig;
use anyhow::anyhow;
use control::peer::Member;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use service::auth::Token;
use url::Url;
use web::{ListenError, Listener, Tls};

use crate::settings::{self, Blame, Common};

const DEFAULT_ADDRESS: &str = "127.0.0.1:6188";

pub fn bind(
    common: &Common,
    settings: &settings::Server,
    ams: &AmsConfig,
    memory_bytes: usize,
) -> anyhow::Result<Listener> {
    let tls = load_tls(settings, ams)?;
    let ams_address = ams.address.as_deref().unwrap_or(DEFAULT_ADDRESS);
    let (address, flag) = match settings.listen {
        Some(address) => (Ok(address), "listen"),
        None => (settings::address(ams_address), "ams-site"),
    };
    let address = address.map_err(|remedy| anyhow!("cannot use the address in ams-site.xml: {remedy}")).blame(flag)?;
    let bound = Listener::bind(address, settings.spare_port, settings.allow.clone(), tls);
    let is_spare_at_fault = matches!(bound, Err(ListenError::Spare(..) | ListenError::SpareIsOwn(_)));
    let mut listener = bound.blame(if is_spare_at_fault { "spare-port" } else { flag })?;

    let mut names = vec![common.hostname(), agent::full_host_name()];
    let ams_host = ams_address.split(':').next().filter(|host| host.contains(char::is_alphabetic));
    names.extend(ams_host.map(str::to_owned));
    names.extend(settings.server_name.iter().cloned());
    let public_url = settings.users.public_url.as_ref();
    names.extend(public_url.and_then(Url::host_str).map(str::to_owned));
    listener.set_server_names(names, public_url.map(|url| url.origin().ascii_serialization()));
    listener.limit_connections(memory_bytes, raise_open_files_limit());
    Ok(listener)
}

/// The URL at which a browser or a command on this machine reaches the listener.
pub fn local_url(listener: &Listener) -> anyhow::Result<Url> {
    let mut address = listener.address();
    match address.ip() {
        IpAddr::V4(ip) if ip.is_unspecified() => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(ip) if ip.is_unspecified() => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    Ok(Url::parse(&format!("{}://{address}/", scheme(listener)))?)
}

/// How the archive's other collectors reach the listener.
pub fn member(common: &Common, listener: &Listener, peer_token: &Token) -> Member {
    let address = listener.address();
    // The IP address is preferred, because the host's name may resolve to an address that is not listened on. But a
    // wildcard is no address to connect to, and a certificate is issued for a name.
    let needs_name = address.ip().is_unspecified() || listener.has_tls();
    let name = if needs_name || common.has_hostname() { common.hostname() } else { address.ip().to_string() };
    let authority = if needs_name { format!("{name}:{}", address.port()) } else { address.to_string() };
    Member { name, url: format!("{}://{authority}", scheme(listener)), token: peer_token.reveal_encoded() }
}

fn scheme(listener: &Listener) -> &'static str {
    if listener.has_tls() { "https" } else { "http" }
}

fn load_tls(settings: &settings::Server, ams: &AmsConfig) -> anyhow::Result<Option<Tls>> {
    match (&settings.tls_cert, &settings.tls_key) {
        (Some(certificate), key) => {
            Tls::load(certificate, key.as_ref().unwrap_or(certificate)).map(Some).blame("tls-cert")
        }
        (None, _) if ams.needs_tls => {
            let remedy = "export the collector's keystore as PEM (see docs/ambari.md), and give --tls-cert";
            Err(anyhow!("ams-site.xml has HTTPS_ONLY; {remedy}")).blame("ams-site")
        }
        (None, Some(_)) => Err(anyhow!("--tls-key needs --tls-cert")).blame("tls-key"),
        (None, None) => Ok(None),
    }
}

/// Each sink keeps a connection open, and a process usually starts with a limit of only 1,024 open files. This raises
/// the limit as far as it may, and returns it.
fn raise_open_files_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
