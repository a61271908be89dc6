//! What `yarn-site.xml` says about timeline files, aggregated logs and the ResourceManagers.

use archive::Location;
use hadoop::Config;
use url::Url;

use super::error::{DiscoveryError, PathError};
use super::hadoop_path;

const ACTIVE_DIR: &str = "yarn.timeline-service.entity-group-fs-store.active-dir";
const DONE_DIR: &str = "yarn.timeline-service.entity-group-fs-store.done-dir";
const REMOTE_DIR: &str = "yarn.nodemanager.remote-app-log-dir";
const DEFAULT_REMOTE_DIR: &str = "/tmp/logs";

/// The parent of the timeline server's `active` and `done`. Returns `None` if YARN names neither.
pub(super) fn timeline_dir() -> Result<Option<Location>, DiscoveryError> {
    let config = Config::with_yarn()?;
    match common_timeline_parent(&config) {
        // Nothing is written there while the timeline service is off, so nothing can be missed.
        Err(_) if !is_true(&config, "yarn.timeline-service.enabled") => Ok(None),
        found => found,
    }
}

fn common_timeline_parent(config: &Config) -> Result<Option<Location>, DiscoveryError> {
    let active = parent_of(config, ACTIVE_DIR, "active")?;
    let done = parent_of(config, DONE_DIR, "done")?;
    if done.is_some() && done != active {
        return Err(cannot_follow(DONE_DIR, PathError::NotBeside(ACTIVE_DIR)));
    }
    Ok(active)
}

/// The parent of the directory that `key` names, which must be called `folder`.
fn parent_of(config: &Config, key: &str, folder: &'static str) -> Result<Option<Location>, DiscoveryError> {
    let Some(path) = config.get(key)? else { return Ok(None) };
    match path.trim_end_matches('/').strip_suffix(folder) {
        Some(parent) if parent.ends_with('/') => resolve(config, key, parent).map(Some),
        _ => Err(cannot_follow(key, PathError::WrongLastFolder(folder))),
    }
}

/// The root directory of each format of aggregated logs. NodeManagers write the first format in YARN's list, and the
/// others hold older logs.
pub(super) fn aggregated_log_dirs() -> Vec<Result<Location, DiscoveryError>> {
    let config = match Config::with_yarn() {
        Ok(config) if is_true(&config, "yarn.log-aggregation-enable") => config,
        Ok(_) => return Vec::new(),
        Err(error) => return vec![Err(error.into())],
    };
    match config.get("yarn.log-aggregation.file-formats") {
        Ok(formats) => formats.unwrap_or("TFile").split(',').map(|format| root_of_format(&config, format)).collect(),
        Err(error) => vec![Err(error.into())],
    }
}

fn root_of_format(config: &Config, format: &str) -> Result<Location, DiscoveryError> {
    let format_key = format!("yarn.log-aggregation.{}.remote-app-log-dir", format.trim());
    match config.get(&format_key)? {
        Some(path) => resolve(config, &format_key, path),
        None => resolve(config, REMOTE_DIR, config.get(REMOTE_DIR)?.unwrap_or(DEFAULT_REMOTE_DIR)),
    }
}

/// Whether YARN has its default policy, by which every application that ran has aggregated logs.
pub fn aggregates_every_container() -> bool {
    let config = Config::with_yarn().unwrap_or_default();
    let policy = config.get("yarn.nodemanager.log-aggregation.policy.class").ok().flatten();
    policy.is_none_or(|class| class.ends_with("AllContainerLogAggregationPolicy"))
}

/// Whether a glob pattern for host logs reaches into a directory where the NodeManager keeps its containers' logs.
pub fn covers_container_logs(pattern: &str) -> bool {
    let config = Config::with_yarn().unwrap_or_default();
    let log_dirs = config.get("yarn.nodemanager.log-dirs").ok().flatten().filter(|dirs| !dirs.contains("${"));
    match log_dirs {
        Some(dirs) => dirs.split(',').any(|dir| reaches_into(pattern, dir.trim().trim_start_matches("file://"))),
        // By default the logs are in `userlogs`, below a directory that only the NodeManager's own options name.
        None => pattern.contains("userlogs"),
    }
}

fn reaches_into(pattern: &str, dir: &str) -> bool {
    let fixed_prefix = pattern.split(['*', '?', '[']).next().unwrap_or_default();
    let is_recursive = pattern == fixed_prefix || pattern.ends_with("**");
    fixed_prefix.starts_with(dir) || (is_recursive && dir.starts_with(fixed_prefix))
}

/// The web address of each ResourceManager whose host the configuration gives.
pub fn resourcemanager_urls() -> Vec<Url> {
    // The search for logs reads the same files, and reports one that cannot be read.
    let config = Config::with_yarn().unwrap_or_default();
    let is_https = config.variants("yarn.http.policy").any(|policy| policy.eq_ignore_ascii_case("HTTPS_ONLY"));
    let (scheme, key, default_port) = if is_https {
        ("https", "yarn.resourcemanager.webapp.https.address", 8090)
    } else {
        ("http", "yarn.resourcemanager.webapp.address", 8088)
    };
    let mut addresses: Vec<String> = config.variants(key).map(str::to_owned).collect();
    if addresses.is_empty() {
        let hosts = config.variants("yarn.resourcemanager.hostname");
        addresses.extend(hosts.map(|host| format!("{host}:{default_port}")));
    }
    addresses.retain(|address| !address.starts_with("0.0.0.0") && !address.contains("${"));
    addresses.iter().filter_map(|address| format!("{scheme}://{address}").parse().ok()).collect()
}

fn resolve(config: &Config, key: &str, path: &str) -> Result<Location, DiscoveryError> {
    hadoop_path::resolve(path, config).map_err(|cause| cannot_follow(key, cause))
}

fn cannot_follow(key: &str, cause: PathError) -> DiscoveryError {
    DiscoveryError::YarnPath { key: key.to_owned(), cause }
}

fn is_true(config: &Config, key: &str) -> bool {
    config.get(key).ok().flatten().is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_above_a_directory_reaches_into_it_only_if_it_is_recursive() {
        for (pattern, expected) in [
            ("/var/log/containers/*/*/stderr", true),
            ("/var/log/**", true),
            ("/var/log", true),
            ("/var/log/*.log", false),
            ("/opt/**", false),
        ] {
            assert_eq!(reaches_into(pattern, "/var/log/containers"), expected, "{pattern}");
        }
    }
}
