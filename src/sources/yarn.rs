//! What `yarn-site.xml` says about timeline files, aggregated logs and the ResourceManager.

use anyhow::{anyhow, ensure};
use archive::Location;
use hadoop::Config;
use url::Url;

use super::{Directories, hadoop_path};

const ACTIVE_DIR: &str = "yarn.timeline-service.entity-group-fs-store.active-dir";
const DONE_DIR: &str = "yarn.timeline-service.entity-group-fs-store.done-dir";
const REMOTE_DIR: &str = "yarn.nodemanager.remote-app-log-dir";
const DEFAULT_REMOTE_DIR: &str = "/tmp/logs";

/// The parent of the timeline server's `active` and `done`. Returns `None` if YARN names neither.
pub fn timeline_dir() -> anyhow::Result<Option<Location>> {
    let config = Config::with_yarn()?;
    let parent_of = |key: &str, name: &str| {
        let Some(path) = config.get(key)? else { return Ok(None) };
        let parent = path.trim_end_matches('/').strip_suffix(name).filter(|parent| parent.ends_with('/'));
        let parent = parent.ok_or_else(|| anyhow!("cannot follow {key}: howdah needs it to end in /{name}"))?;
        follow(key, parent, &config).map(Some)
    };
    let both = || {
        let active = parent_of(ACTIVE_DIR, "active")?;
        let done = parent_of(DONE_DIR, "done")?;
        ensure!(done.is_none() || done == active, "cannot follow {DONE_DIR}: howdah needs it beside {ACTIVE_DIR}");
        Ok(active)
    };
    match both() {
        // Nothing is written there while the timeline service is off.
        Err(_) if !is_true(&config, "yarn.timeline-service.enabled") => Ok(None),
        found => found,
    }
}

/// The root of each file format that NodeManagers aggregate container logs in, or did earlier.
pub fn aggregated_log_dirs() -> Directories {
    let config = match Config::with_yarn() {
        Ok(config) if is_true(&config, "yarn.log-aggregation-enable") => config,
        Ok(_) => return Vec::new(),
        Err(error) => return vec![Err(error.into())],
    };
    let root_of = |format: &str| {
        let own_key = format!("yarn.log-aggregation.{}.remote-app-log-dir", format.trim());
        match config.get(&own_key)? {
            Some(path) => follow(&own_key, path, &config),
            None => follow(REMOTE_DIR, config.get(REMOTE_DIR)?.unwrap_or(DEFAULT_REMOTE_DIR), &config),
        }
    };
    match config.get("yarn.log-aggregation.file-formats") {
        Ok(formats) => formats.unwrap_or("TFile").split(',').map(root_of).collect(),
        Err(error) => vec![Err(error.into())],
    }
}

/// Whether YARN's policy is the default one, by which every application that ran has aggregated logs.
pub fn aggregates_every_container() -> bool {
    let config = Config::with_yarn().unwrap_or_default();
    let policy = config.get("yarn.nodemanager.log-aggregation.policy.class").ok().flatten();
    policy.is_none_or(|class| class.ends_with("AllContainerLogAggregationPolicy"))
}

/// Whether a pattern of `--logs` reaches into a directory where the NodeManager keeps its containers' logs.
pub fn covers_container_logs(pattern: &str) -> bool {
    let config = Config::with_yarn().unwrap_or_default();
    let fixed_part = pattern.split(['*', '?', '[']).next().unwrap_or_default();
    let takes_all_below = pattern == fixed_part || pattern.ends_with("**");
    match config.get("yarn.nodemanager.log-dirs").ok().flatten().filter(|dirs| !dirs.contains("${")) {
        Some(dirs) => dirs
            .split(',')
            .map(|dir| dir.trim().trim_start_matches("file://"))
            .any(|dir| fixed_part.starts_with(dir) || takes_all_below && dir.starts_with(fixed_part)),
        // By default they are in `userlogs`, below a directory that only the NodeManager's own options name.
        None => pattern.contains("userlogs"),
    }
}

/// The page of each ResourceManager that the configuration gives a host for.
pub fn resourcemanagers() -> Vec<Url> {
    // A file that cannot be read is reported where the sources are found.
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

fn follow(key: &str, path: &str, config: &Config) -> anyhow::Result<Location> {
    hadoop_path::resolve(path, config).map_err(|cause| anyhow!("cannot follow {key}: {cause}"))
}

fn is_true(config: &Config, key: &str) -> bool {
    config.get(key).ok().flatten().is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
