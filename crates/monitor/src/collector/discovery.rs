//! Keeps the list of collectors: those that the user named, and those that these report as their peers.
//!
//! Over time, a cluster may replace every collector that the user named. So the agent asks for the others while it
//! can, and saves them in a file for its next start.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use archive::state_file::{self, Loaded};
use serde::{Deserialize, Serialize};
use url::Url;

const FILE_NAME: &str = "collectors.json";
/// A collector that is not listed may only be restarting. After an hour its address may belong to another cluster.
const FORGET_AFTER_MS: i64 = 60 * 60 * 1000;
/// Each dead collector delays a send by a timeout, so the list must not grow without bound.
const MAX_LEARNED: usize = 32;

pub(super) struct KnownCollectors {
    /// The collectors that the user named. These are never forgotten.
    named: Vec<Url>,
    /// The other collectors. One that has dropped off the cluster's list has the time when it did, in milliseconds.
    learned: BTreeMap<Url, Option<i64>>,
    /// The file in which the list is saved, if it is.
    file: Option<PathBuf>,
}

/// The contents of the file.
#[derive(Serialize, Deserialize)]
struct Saved {
    named: Vec<Url>,
    learned: BTreeMap<Url, Option<i64>>,
}

/// Returns the `named` collectors, and then those that the agent with `data_dir` has learned from them.
pub fn known_collectors(named: Vec<Url>, data_dir: &Path) -> Vec<Url> {
    KnownCollectors::load(named, data_dir).urls()
}

impl KnownCollectors {
    /// Returns a list that is never saved.
    pub fn in_memory(named: Vec<Url>) -> Self {
        Self { named, learned: BTreeMap::new(), file: None }
    }

    /// Loads the saved list. If the user has named other collectors since it was saved, it is ignored, because they
    /// may belong to another cluster.
    pub fn load(named: Vec<Url>, data_dir: &Path) -> Self {
        let file = data_dir.join(FILE_NAME);
        let learned = match state_file::read::<Saved>(&file) {
            Ok(Loaded::Valid(saved)) if saved.named == named => saved.learned,
            Ok(Loaded::Valid(_) | Loaded::Missing) => BTreeMap::new(),
            Ok(Loaded::Damaged) => {
                tracing::warn!("{} is damaged, so only the named collectors are known for now", file.display());
                BTreeMap::new()
            }
            Err(error) => {
                tracing::warn!("only the named collectors are known for now: {error}");
                BTreeMap::new()
            }
        };
        Self { named, learned, file: Some(file) }
    }

    /// Returns all collectors, with the named ones first.
    pub fn urls(&self) -> Vec<Url> {
        self.named.iter().chain(self.learned.keys()).cloned().collect()
    }

    /// Updates the list from the `entries` with which the collector at `source` has answered `livenodes`.
    pub fn learn(&mut self, source: &Url, entries: &[String], now_ms: i64) {
        let usable = entries.iter().filter_map(|entry| url_of(entry, source)).filter(|url| self.may_use(url, source));
        let listed = usable.chain([source.clone()]).filter(|url| !self.named.contains(url));
        let mut learned: BTreeMap<Url, Option<i64>> = listed.take(MAX_LEARNED).map(|url| (url, None)).collect();
        for url in learned.keys().filter(|url| !self.learned.contains_key(url)) {
            tracing::info!("learned of the collector {url}");
        }
        for (url, unlisted_since_ms) in &self.learned {
            let since_ms = unlisted_since_ms.unwrap_or(now_ms);
            if now_ms - since_ms < FORGET_AFTER_MS && learned.len() < MAX_LEARNED {
                learned.entry(url.clone()).or_insert(Some(since_ms));
            }
        }
        if learned != self.learned {
            self.learned = learned;
            self.save();
        }
    }

    /// Whether it is safe to send to `url`, which the collector at `source` has listed.
    fn may_use(&self, url: &Url, source: &Url) -> bool {
        // Samples and tickets must not travel in the clear where the user has asked for TLS.
        let needs_tls = self.named.iter().chain([source]).any(|known| known.scheme() == "https");
        let is_safe = url.scheme() == "https" || url.scheme() == "http" && !needs_tls;
        // Another host's loopback address would lead to this host.
        is_safe && (is_loopback(source) || !is_loopback(url))
    }

    fn save(&self) {
        let Some(file) = &self.file else { return };
        if let Err(error) = state_file::write(file, &Saved { named: self.named.clone(), learned: self.learned.clone() })
        {
            tracing::warn!("the next start will know only the named collectors: {error}");
        }
    }
}

/// Returns the URL of one entry of `livenodes`. howdah lists URLs there. AMS lists host names, and all its collectors
/// have the scheme and the port of `source`.
fn url_of(entry: &str, source: &Url) -> Option<Url> {
    let url = if entry.contains("://") {
        Url::parse(entry).ok()?
    } else {
        let mut url = source.clone();
        url.set_host(Some(entry)).ok()?;
        url
    };
    // The origin leaves out any user, password or path.
    url.origin().ascii_serialization().parse().ok()
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(list: &[&str]) -> Vec<Url> {
        list.iter().map(|url| url.parse().unwrap()).collect()
    }

    fn learn(known: &mut KnownCollectors, source: &str, entries: &[&str], now_ms: i64) {
        let entries: Vec<String> = entries.iter().map(|entry| (*entry).to_owned()).collect();
        known.learn(&source.parse().unwrap(), &entries, now_ms);
    }

    #[test]
    fn nothing_weaker_than_the_named_scheme_is_learned() {
        let mut known = KnownCollectors::in_memory(urls(&["https://a:6188"]));
        let entries =
            ["a", "b", "http://c:6188", "https://user:word@d:7/path", "ftp://e", "https://127.0.0.1", "", "f g"];
        learn(&mut known, "https://a:6188", &entries, 0);
        assert_eq!(known.urls(), urls(&["https://a:6188", "https://b:6188", "https://d:7"]));

        let mut mixed = KnownCollectors::in_memory(urls(&["https://a", "http://b"]));
        learn(&mut mixed, "http://b", &["c", "https://d"], 0);
        assert_eq!(mixed.urls(), urls(&["https://a", "http://b", "https://d"]));
    }

    #[test]
    fn a_collector_is_forgotten_an_hour_after_it_was_last_listed_and_a_named_one_never() {
        let mut known = KnownCollectors::in_memory(urls(&["http://a"]));
        learn(&mut known, "http://a", &["a", "b", "c"], 0);
        learn(&mut known, "http://b", &["d"], 1);
        learn(&mut known, "http://b", &["d"], FORGET_AFTER_MS);
        assert_eq!(known.urls(), urls(&["http://a", "http://b", "http://c", "http://d"]));
        learn(&mut known, "http://b", &["d"], FORGET_AFTER_MS + 1);
        assert_eq!(known.urls(), urls(&["http://a", "http://b", "http://d"]));
    }

    #[test]
    fn what_was_learned_holds_only_for_the_same_named_collectors() {
        let dir = tempfile::tempdir().unwrap();
        learn(&mut KnownCollectors::load(urls(&["http://a"]), dir.path()), "http://a", &["a", "b"], 0);
        assert_eq!(known_collectors(urls(&["http://a"]), dir.path()), urls(&["http://a", "http://b"]));
        assert_eq!(known_collectors(urls(&["https://a"]), dir.path()), urls(&["https://a"]));
        std::fs::write(dir.path().join(FILE_NAME), "{").unwrap();
        assert_eq!(known_collectors(urls(&["http://a"]), dir.path()), urls(&["http://a"]));
    }
}
