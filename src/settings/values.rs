//! Parsers for the values of single flags.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use archive::Location;
use ipnet::IpNet;
use url::Url;

/// The least memory, in bytes, that a server can work with.
pub const LEAST_MEMORY: u64 = 200_000_000;
const COLLECTOR_PORT: u16 = 6188;
const CONTROLLER_PORT: u16 = 8321;

/// Says what a valid value looks like.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(String);

impl From<&str> for InvalidValue {
    fn from(remedy: &str) -> Self {
        Self(remedy.to_owned())
    }
}

impl From<String> for InvalidValue {
    fn from(remedy: String) -> Self {
        Self(remedy)
    }
}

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

fn choice<T>(text: &str, parse: impl FnOnce(&str) -> Result<T, InvalidValue>) -> Result<Choice<T>, InvalidValue> {
    if text.trim().eq_ignore_ascii_case("none") { Ok(Choice::Off) } else { parse(text.trim()).map(Choice::Use) }
}

pub fn source(text: &str) -> Result<Choice<Location>, InvalidValue> {
    choice(text, location)
}

/// Makes a glob pattern absolute, and keeps a final slash.
pub fn pattern(text: &str) -> Result<Choice<String>, InvalidValue> {
    if text.matches('{').count() != text.matches('}').count() {
        return Err("a comma separates patterns, also between braces; write each pattern in full".into());
    }
    choice(text, |text| {
        let final_slash = if text.ends_with('/') { "/" } else { "" };
        Ok(format!("{}{final_slash}", path(text)?.display()))
    })
}

pub fn collector(text: &str) -> Result<Choice<Url>, InvalidValue> {
    choice(text, |text| http_url(text, COLLECTOR_PORT))
}

pub fn server(text: &str) -> Result<Url, InvalidValue> {
    http_url(text.trim(), COLLECTOR_PORT)
}

/// A query may start with a `--` comment, but then it has a second line. Without one it is a mistyped flag.
pub fn query(text: &str) -> Result<String, InvalidValue> {
    if text.starts_with('-') && !text.contains('\n') {
        Err("there is no such option; see --help".into())
    } else {
        Ok(text.to_owned())
    }
}

/// Parses `APP=URL`, the app name of a daemon and the address of its web page.
pub fn daemon(text: &str) -> Result<Choice<(String, Url)>, InvalidValue> {
    let remedy = "write one app and its page, such as namenode=http://localhost:9870";
    choice(text, |text| app_and_url(text).ok_or_else(|| remedy.into()))
}

fn app_and_url(text: &str) -> Option<(String, Url)> {
    let (app, url) = text.split_once('=')?;
    let app = folder_name(app).ok()?.to_lowercase();
    let url = url.trim();
    let url = if url.contains("://") { Url::parse(url) } else { Url::parse(&format!("http://{url}")) }.ok()?;
    // A comma in the path means that the user has tried to list several daemons in one value.
    (is_http_without_login(&url) && !url.path().contains(',')).then_some((app, url))
}

/// Parses `JOB=URL`, the name of a job and the address of its Prometheus endpoint.
pub fn scrape_target(text: &str) -> Result<(String, Url), InvalidValue> {
    let target = text.split_once('=').and_then(|(job, url)| Some((folder_name(job).ok()?, web_address(url).ok()?)));
    let target =
        target.filter(|(_, url)| url.username().is_empty() && url.password().is_none() && !url.path().contains(','));
    let (job, mut url) = target.ok_or("write one job and its endpoint, such as node=http://localhost:9100/metrics")?;
    if url.path() == "/" {
        url.set_path("/metrics");
    }
    Ok((job, url))
}

/// Returns the path with a slash at its start and none at its end. The root is the empty string.
pub fn base_path(text: &str) -> Result<String, InvalidValue> {
    let is_plain = |segment: &str| {
        !segment.starts_with('.')
            && segment.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.~".contains(letter))
    };
    let segments = text.trim().split('/').filter(|segment| !segment.is_empty());
    let path = segments.map(|segment| is_plain(segment).then(|| format!("/{segment}"))).collect::<Option<_>>();
    path.ok_or_else(|| "write a path such as /howdah, of letters, digits and the signs - _ . ~".into())
}

/// Parses any address of the web, with its path and its query.
pub fn web_address(text: &str) -> Result<Url, InvalidValue> {
    let text = text.trim();
    let url = if text.contains("://") { Url::parse(text) } else { Url::parse(&format!("http://{text}")) };
    url.ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()))
        .ok_or_else(|| "write an http:// or https:// URL".into())
}

pub fn controller(text: &str) -> Result<Url, InvalidValue> {
    http_url(text.trim(), CONTROLLER_PORT)
}

pub fn path(text: &str) -> Result<PathBuf, InvalidValue> {
    match location(text)? {
        Location::Local(path) => Ok(path),
        _ => Err("it must be a local path".into()),
    }
}

/// Accepts only a name that is safe as one part of a key, so that it cannot lead out of the archive.
pub fn folder_name(text: &str) -> Result<String, InvalidValue> {
    let name = text.trim().trim_end_matches('/');
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    if is_plain && (1..=200).contains(&name.len()) && !name.starts_with('.') {
        return Ok(name.to_owned());
    }
    Err("use letters, digits, '.', '_' and '-', with no '.' first".into())
}

pub fn address(text: &str) -> Result<SocketAddr, InvalidValue> {
    let text = text.trim();
    let bare_ip = text.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, COLLECTOR_PORT)).ok();
    // IPv4 is preferred, because that is how Hadoop's daemons resolve names.
    let resolved = || text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    bare_ip.or_else(resolved).ok_or_else(|| "write an address and a port, such as 127.0.0.1:6188".into())
}

pub fn network(text: &str) -> Result<IpNet, InvalidValue> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write a network such as 10.0.0.0/16".into())
}

pub fn duration(text: &str) -> Result<Duration, InvalidValue> {
    let duration = humantime::parse_duration(&text.trim().to_lowercase()).ok();
    duration
        .filter(|duration| *duration <= Duration::from_hours(24))
        .ok_or_else(|| "write a time of up to a day with its unit, such as 10s or 2m".into())
}

pub fn interval(text: &str) -> Result<Duration, InvalidValue> {
    let interval = duration(text)?;
    if interval < Duration::from_millis(10) {
        return Err("it must be at least 10ms".into());
    }
    Ok(interval)
}

pub fn size(text: &str) -> Result<NonZeroU64, InvalidValue> {
    let size = text.trim().trim_end_matches("/s").parse::<bytesize::ByteSize>().ok();
    size.and_then(|size| NonZeroU64::new(size.as_u64()))
        .ok_or_else(|| "write a size above zero, such as 500KB or 10MiB".into())
}

pub fn memory(text: &str) -> Result<u64, InvalidValue> {
    let bytes = size(text)?.get();
    if bytes < LEAST_MEMORY {
        return Err("a server needs at least 200MB".into());
    }
    Ok(bytes)
}

/// Parses the place of event logs, which may be in any store that howdah reads. A `viewfs://` URL is resolved to its target through Hadoop's mount table.
pub fn event_logs(text: &str) -> Result<Location, InvalidValue> {
    let mut text = text.trim().to_owned();
    if text.to_lowercase().starts_with("viewfs:") {
        let resolved = hadoop::Config::from_environment().and_then(|config| config.resolve_viewfs(&text));
        text = resolved.map_err(|error| error.to_string())?;
    }
    text.parse().map_err(|error: archive::LocationError| error.to_string().into())
}

/// Parses a path or a URL that howdah can write to, or ship from.
pub fn location(text: &str) -> Result<Location, InvalidValue> {
    event_logs(text)?.fully_supported().map_err(|error| error.to_string().into())
}

/// A bare host name gets `http` and `default_port`. A URL with a scheme and no port keeps the scheme's own port.
fn http_url(text: &str, default_port: u16) -> Result<Url, InvalidValue> {
    let host = text.trim_end_matches('/');
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| !port.ends_with(']'));
    let url = match (text.contains("://"), has_port) {
        (true, _) => Url::parse(text),
        (false, true) => Url::parse(&format!("http://{host}")),
        (false, false) => Url::parse(&format!("http://{host}:{default_port}")),
    };
    url.ok()
        .filter(is_http_without_login)
        .ok_or_else(|| format!("write http://HOST:{default_port}, with no user or password").into())
}

fn is_http_without_login(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
}
