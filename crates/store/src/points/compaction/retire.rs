//! Retires the names that have no data left, and those of the apps and hosts that the operator drops.

use std::collections::HashSet;

use control::CompactOptions;
use series::{Metadata, Metric, Name, SeriesIndex, Step, Treatment};

use super::round::Round;
use crate::engine::blocking::run_blocking;
use crate::engine::files::Files;
use crate::engine::flush::Destination;
use crate::error::Error;
use crate::points::catalog::{Names, NamesCursor};
use crate::points::level::Level;
use crate::points::manifest::PointsManifest;
use crate::points::name_search::{forget_removed_names, retain_unused};

/// The names in this many of the newest hours may be in no daily roll-up yet.
const RECENT_HOURS: usize = 48;

/// The apps and hosts to drop, spelt as in the catalog.
#[derive(Clone, Default)]
pub(super) struct DroppedSenders {
    apps: HashSet<Name>,
    hosts: HashSet<Name>,
}

impl DroppedSenders {
    /// Fails for an app or a host that is not known, since that is probably a typing error.
    pub fn resolve(options: &CompactOptions, index: &SeriesIndex) -> Result<Self, Error> {
        let apps = resolve_names("app", &options.drop_apps, || index.apps())?;
        let hosts = resolve_names("host", &options.drop_hosts, || index.host_names())?;
        Ok(Self { apps, hosts })
    }

    fn include(&self, app: &Name, host: &Name) -> bool {
        self.apps.contains(app) || self.hosts.contains(host)
    }
}

/// Returns the number of names that have left the catalog.
pub(super) async fn retire_names(round: &Round<'_>, dropped: &DroppedSenders) -> Result<usize, Error> {
    let mut cursor = NamesCursor::default();
    let mut count = 0;
    loop {
        let manifest = round.manifest();
        let candidates = next_candidates(round, &manifest, dropped, &mut cursor);
        if candidates.is_empty() {
            return Ok(count);
        }
        count += retire_unused(round, &manifest, dropped, candidates).await?;
    }
}

async fn retire_unused(
    round: &Round<'_>,
    searched: &PointsManifest,
    dropped: &DroppedSenders,
    candidates: Names,
) -> Result<usize, Error> {
    let shared = &round.db.shared;
    let unused = find_unused_names(round, searched, dropped, candidates).await?;
    if unused.is_empty() {
        return Ok(0);
    }
    let mut tables = round.db.tables.lock().await;
    tables.catalog.retire(&shared.catalog, &unused).await?;

    // Another collector may have committed points under one of these names since the search began. So the files that
    // are new are searched too, before a full refresh would forget the names.
    tables.points.refresh().await?;
    tables.rollups.refresh().await?;
    tables.publish().await?;
    let searched_ids: HashSet<u64> = searched.point_files().map(|file| file.id).collect();
    let new_files: Files =
        round.manifest().point_files().filter(|file| !searched_ids.contains(&file.id)).cloned().collect();
    let count = forget_removed_names(shared, &new_files, |app, host| !dropped.include(app, host))?;
    tables.refresh().await?;
    Ok(count)
}

/// The next names that may have no data left.
fn next_candidates(
    round: &Round<'_>,
    manifest: &PointsManifest,
    dropped: &DroppedSenders,
    cursor: &mut NamesCursor,
) -> Names {
    let drops_hosts = !dropped.hosts.is_empty();
    // A metric that began within the retention of raw points still has its first point, so it needs no search, unless
    // that point may be a dropped sender's.
    let horizon_ms = manifest.settings.horizon_ms(Step::Raw, round.expiry_ms);
    let may_be_unused = |metric: &Metric, metadata: &Metadata| {
        let has_points = metadata.details.treatment != Treatment::Filtered;
        metadata.start_ms < horizon_ms || dropped.apps.contains(&metric.app) || (has_points && drops_hosts)
    };
    round.db.shared.catalog.read().saved_names(cursor, may_be_unused)
}

async fn find_unused_names(
    round: &Round<'_>,
    manifest: &PointsManifest,
    dropped: &DroppedSenders,
    mut names: Names,
) -> Result<Names, Error> {
    let shared = round.db.shared.clone();
    let drops_hosts = !dropped.hosts.is_empty();
    // The points of a host that was dropped earlier must not keep alive a metric that it shared with one dropped now.
    let known_hosts: Option<HashSet<Name>> =
        drops_hosts.then(|| shared.catalog.read().index().host_names().chain([Name::default()]).collect());

    let dropped = dropped.clone();
    let files = in_search_order(manifest);
    run_blocking("search for names", move || {
        let is_known = |host: &Name| known_hosts.as_ref().is_none_or(|known| known.contains(host));
        retain_unused(&mut names, &shared, &files, |app, host| is_known(host) && !dropped.include(app, host))?;
        Ok(names)
    })
    .await
}

/// The search ends once every name is found, so the files that have the most names in the fewest rows come first.
fn in_search_order(manifest: &PointsManifest) -> Files {
    let days = Level::host(Step::Day);
    let daily = manifest.rollups.range((days, i64::MIN)..(days, i64::MAX)).rev().flat_map(|(_, files)| files);
    let recent = manifest.hours.values().rev().take(RECENT_HOURS).flatten();
    let mut listed = HashSet::new();
    daily.chain(recent).chain(manifest.point_files()).filter(|file| listed.insert(file.id)).cloned().collect()
}

/// A name that is known exactly as it was given stands for itself. Any other stands for all that differ only in case.
fn resolve_names<I: Iterator<Item = Name>>(
    kind: &'static str,
    given: &[String],
    known: impl Fn() -> I,
) -> Result<HashSet<Name>, Error> {
    let mut resolved = HashSet::new();
    for name in given.iter().map(|name| name.trim()) {
        let mut matching: Vec<Name> = known().filter(|known| known.eq_ignore_ascii_case(name)).collect();
        if matching.is_empty() {
            return Err(Error::UnknownSender { kind, name: name.to_owned() });
        }
        if matching.iter().any(|known| **known == *name) {
            matching.retain(|known| **known == *name);
        }
        resolved.extend(matching);
    }
    Ok(resolved)
}
