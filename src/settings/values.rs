//! Parsers for single values. An error says what a good value looks like.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use archive::Location;
use url::Url;
use web::IpNet;

pub const LEAST_MEMORY: u64 = 200_000_000;
const COLLECTOR_PORT: u16 = 6188;
const CONTROLLER_PORT: u16 = 8321;

/// A value that the word "none" switches off.
#[derive(Clone, PartialEq)]
pub enum Choice<T> {
    Off,
    Use(T),
}

impl<T: Clone> Choice<T> {
    pub fn chosen(&self) -> Option<T> {
        match self {
            Self::Off => None,
            Self::Use(value) => Some(value.clone()),
        }
    }
}

fn choice<T>(text: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<Choice<T>, String> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(Choice::Off) } else { parse(text.trim()).map(Choice::Use) }
}

pub fn source(text: &str) -> Result<Choice<Location>, String> {
    choice(text, location)
}

pub fn pattern(text: &str) -> Result<Choice<String>, String> {
    if text.matches('{').count() != text.matches('}').count() {
        return Err("a comma separates patterns, also between braces; write each pattern in full".into());
    }
    choice(text, |text| Ok(format!("{}{}", path(text)?.display(), if text.ends_with('/') { "/" } else { "" })))
}

pub fn collector(text: &str) -> Result<Choice<Url>, String> {
    choice(text, |text| http_url(text, COLLECTOR_PORT))
}

pub fn server(text: &str) -> Result<Url, String> {
    http_url(text.trim(), COLLECTOR_PORT)
}

/// A query may start with a comment, which a mistyped flag must not pass for.
pub fn query(text: &str) -> Result<String, String> {
    if text.starts_with('-') && !text.contains('\n') {
        Err("there is no such option; see --help".into())
    } else {
        Ok(text.to_owned())
    }
}

pub fn daemon(text: &str) -> Result<Choice<(String, Url)>, String> {
    choice(text, |text| {
        let parse = || {
            let (app, url) = text.split_once('=').map(|(app, url)| (app.trim(), url.trim()))?;
            let url = Url::parse(&if url.contains("://") { url.to_owned() } else { format!("http://{url}") }).ok()?;
            let is_usable = matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
                && !url.path().contains(',');
            is_usable.then_some((folder_name(app).ok()?.to_lowercase(), url))
        };
        parse().ok_or_else(|| "write one app and its page, such as namenode=http://localhost:9870".into())
    })
}

pub fn controller(text: &str) -> Result<Url, String> {
    http_url(text.trim(), CONTROLLER_PORT)
}

pub fn path(text: &str) -> Result<PathBuf, String> {
    match location(text)? {
        Location::Local(path) => Ok(path),
        _ => Err("it must be a local path".into()),
    }
}

/// One part of a key, so it cannot lead out of the archive.
pub fn folder_name(text: &str) -> Result<String, String> {
    let name = text.trim().trim_end_matches('/');
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if is_plain && (1..=200).contains(&name.len()) && !name.starts_with('.') {
        return Ok(name.to_owned());
    }
    Err("use letters, digits, '.', '_' and '-', with no '.' first".into())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let with_port = text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, COLLECTOR_PORT)).ok();
    // IPv4 first, as Hadoop's daemons resolve names.
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    with_port.or_else(resolved).ok_or_else(|| "write an address and a port, such as 127.0.0.1:6188".into())
}

pub fn network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write a network such as 10.0.0.0/16".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(&text.trim().to_lowercase()).ok();
    duration
        .filter(|duration| *duration <= Duration::from_hours(24))
        .ok_or_else(|| "write a time of up to a day with its unit, such as 10s or 2m".into())
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|interval| *interval >= Duration::from_millis(10))
        .ok_or_else(|| "it must be at least 10ms".into())
}

pub fn size(text: &str) -> Result<NonZeroU64, String> {
    let size = text.trim().trim_end_matches("/s").parse::<bytesize::ByteSize>().ok();
    size.and_then(|size| NonZeroU64::new(size.as_u64()))
        .ok_or_else(|| "write a size above zero, such as 500KB or 10MiB".into())
}

pub fn memory(text: &str) -> Result<u64, String> {
    Some(size(text)?.get()).filter(|size| *size >= LEAST_MEMORY).ok_or_else(|| "a server needs at least 200MB".into())
}

/// A `viewfs://` address becomes that of its target, by Hadoop's mount table.
pub fn location(text: &str) -> Result<Location, String> {
    let mut text = text.trim().to_owned();
    if text.to_lowercase().starts_with("viewfs:") {
        let resolved = hadoop::Config::from_environment().and_then(|config| config.resolve_viewfs(&text));
        text = resolved.map_err(|error| error.to_string())?;
    }
    text.parse().map_err(|error: archive::LocationError| error.to_string())
}

/// A bare host gets `default_port`. A URL with a scheme means what it says.
fn http_url(text: &str, default_port: u16) -> Result<Url, String> {
    let host = text.trim_end_matches('/');
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let url = match (text.contains("://"), has_port) {
        (true, _) => Url::parse(text),
        (false, true) => Url::parse(&format!("http://{host}")),
        (false, false) => Url::parse(&format!("http://{host}:{default_port}")),
    };
    let is_usable =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none();
    url.ok().filter(is_usable).ok_or_else(|| format!("write http://HOST:{default_port}, with no user or password"))
}
