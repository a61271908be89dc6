//! Retiring the names that have no data left, and those of a sender that the operator drops.

use std::collections::HashSet;
use std::sync::Arc;

use archive::disk::blocking;
use series::{Metadata, Metric, Name, SeriesIndex, Step, Treatment};

use super::{CompactOptions, Upkeep};
use crate::Error;
use crate::catalog::Names;
use crate::holdings::{Archived, Files};
use crate::layout::Level;

/// The names of these last hours may be in no daily roll-up yet.
const RECENT_HOURS: usize = 48;

/// The senders to drop, as the catalog spells them.
#[derive(Clone, Default)]
pub(super) struct Senders {
    apps: HashSet<Name>,
    hosts: HashSet<Name>,
}

impl Senders {
    /// Fails for an app or a host that is not known, since that is probably a typing error.
    pub fn find(options: &CompactOptions, directory: &SeriesIndex) -> Result<Self, Error> {
        let apps = find("app", &options.drop_apps, &directory.apps().collect::<Vec<_>>())?;
        let hosts = find("host", &options.drop_hosts, &directory.hosts.keys().collect::<Vec<_>>())?;
        Ok(Self { apps, hosts })
    }

    fn include(&self, app: &Name, host: &Name) -> bool {
        self.apps.contains(app) || self.hosts.contains(host)
    }
}

impl Upkeep<'_> {
    /// Returns how many names have left the catalog.
    pub(super) async fn retire_names(&self, dropped: &Senders) -> Result<usize, Error> {
        let archived = self.archived();
        let unused = self.unused_names(&archived, dropped).await?;
        if unused.is_empty() {
            return Ok(0);
        }
        let mut tables = self.tables.lock().await;
        tables.names.retire(&self.shared.catalog, &unused).await?;

        // Another collector may have committed points under one of these names since the search began.
        tables.points.refresh().await?;
        tables.rollups.refresh().await?;
        tables.publish(self.shared).await?;
        let searched: HashSet<u64> = archived.files().map(|file| file.id).collect();
        let newer: Files = self.archived().files().filter(|file| !searched.contains(&file.id)).cloned().collect();
        let count = self.shared.forget_removed_names(&newer, |app, host| !dropped.include(app, host))?;
        tables.refresh(self.shared).await?;
        Ok(count)
    }

    async fn unused_names(&self, archived: &Archived, dropped: &Senders) -> Result<Names, Error> {
        // A metric that began within the retention of raw points still has its first one, unless a dropped host sent it.
        let horizon_ms = archived.terms.horizon_ms(Step::Raw, self.expiry_ms);
        let may_be_unused = |metric: &Metric, metadata: &Metadata| {
            let has_points = metadata.details.treatment != Treatment::Filtered;
            metadata.start_ms < horizon_ms
                || dropped.apps.contains(&metric.app)
                || has_points && !dropped.hosts.is_empty()
        };
        let mut names = self.shared.read_catalog().saved_names(may_be_unused);
        // The points of a host that was dropped earlier must not keep a metric that this host shared with it.
        let known_hosts: Option<HashSet<Name>> = (!dropped.hosts.is_empty())
            .then(|| self.shared.read_catalog().directory().hosts.keys().cloned().chain([Name::default()]).collect());

        let shared = Arc::clone(self.shared);
        let dropped = dropped.clone();
        let files = in_search_order(archived);
        let search = move || {
            let is_known = |host: &Name| known_hosts.as_ref().is_none_or(|known| known.contains(host));
            names.remove_unflushed(&shared)?;
            names.remove_found_in(&shared, &files, |app, host| is_known(host) && !dropped.include(app, host))?;
            Ok(names)
        };
        blocking(move || Ok(search())).await.map_err(|cause| archive::Error::io("search for names", &cause))?
    }
}

/// The search ends once every name is found, so the files that have the most names in the fewest rows come first.
fn in_search_order(archived: &Archived) -> Files {
    let days = Level::host(Step::Day);
    let daily = archived.rollups.range((days, i64::MIN)..(days, i64::MAX)).rev().flat_map(|(_, files)| files);
    let recent = archived.hours.values().rev().take(RECENT_HOURS).flatten();
    let mut taken = HashSet::new();
    daily.chain(recent).chain(archived.files()).filter(|file| taken.insert(file.id)).cloned().collect()
}

/// A name that is known as it is written stands for itself. Any other stands for those that differ only in case.
fn find(kind: &'static str, asked: &[String], known: &[&Name]) -> Result<HashSet<Name>, Error> {
    let mut found = HashSet::new();
    for name in asked.iter().map(|name| name.trim()) {
        let is_exact = known.iter().any(|known| ***known == *name);
        let matches = |known: &&&Name| if is_exact { ****known == *name } else { known.eq_ignore_ascii_case(name) };
        let matching: Vec<Name> = known.iter().filter(matches).map(|known| Name::clone(known)).collect();
        if matching.is_empty() {
            return Err(Error::UnknownSender { kind, name: name.to_owned() });
        }
        found.extend(matching);
    }
    Ok(found)
}
