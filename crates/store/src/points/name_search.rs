//! Searches the stored rows for names: to find out which names still have data, and to recover lost ones.
//!
//! Everything here blocks.

use std::sync::Arc;

use series::{Bucket, LAST_TIME_MS, Metric, Name, Point, Report, Series, Step};

use super::catalog::Names;
use super::filter::Filter;
use super::level::Level;
use super::schema::AmsKey;
use super::shared::Shared;
use crate::engine::files::{Files, KeyFilter, Row, SeriesFile};
use crate::engine::query::merge_files;
use crate::error::Error;

/// Registers every series in the archive, after a file of the catalog was found damaged.
///
/// The types and units of metrics are not in the rows. They come back with each metric's next points.
pub(crate) fn recover_names(shared: &Shared) -> Result<(), Error> {
    let manifest = shared.manifest();
    for file in manifest.point_files().filter(|file| !level_of(file).is_cluster) {
        let outcome = for_each_series(shared, file, &Filter::all(0..LAST_TIME_MS), |series| {
            if !series.metric.is_presence() {
                let known = shared.catalog.read().index().metrics.get(&series.metric).map(|known| known.details);
                shared.register(&[Report { series, details: known.unwrap_or_default() }]);
            }
        });
        // A damaged file of rows is skipped here, and is repaired when a query or a merge needs it.
        if !matches!(outcome, Err(Error::Damaged { .. })) {
            outcome?;
        }
    }
    Ok(())
}

/// Forgets the names that have left their tables, and returns how many.
///
/// A name is saved again instead if it has unflushed points here, or rows in `files` that pass `keeps_name`.
pub(crate) fn forget_removed_names(
    shared: &Shared,
    files: &Files,
    keeps_name: impl Fn(&Name, &Name) -> bool,
) -> Result<usize, Error> {
    let mut unused = shared.catalog.read().removed().clone();
    if unused.is_empty() {
        return Ok(0);
    }
    tokio::task::block_in_place(|| retain_unused(&mut unused, shared, files, keeps_name))?;
    Ok(shared.catalog.write().forget_removed(&unused))
}

/// Keeps only those `names` that have no unflushed points here, and no rows in `files` that pass `keeps_name`.
///
/// `keeps_name` gets a row's app and host, and tells whether such a row keeps its names in use.
pub(crate) fn retain_unused(
    names: &mut Names,
    shared: &Shared,
    files: &Files,
    keeps_name: impl Fn(&Name, &Name) -> bool,
) -> Result<(), Error> {
    let in_outbox: Files = {
        let stages = shared.buffer.read();
        for head in stages.heads.iter() {
            names.metrics.retain(|metric| !head.has_metric(metric));
            for host_app in head.host_apps() {
                names.hosts.remove(&host_app);
            }
        }
        stages.persisted.iter().flat_map(|batch| batch.files_of(Point::TABLE)).map(|hour| hour.file.clone()).collect()
    };
    remove_found(names, shared, &in_outbox, &|_, _| true)?;
    remove_found(names, shared, files, &keeps_name)
}

fn remove_found(
    names: &mut Names,
    shared: &Shared,
    files: &Files,
    keeps_name: &dyn Fn(&Name, &Name) -> bool,
) -> Result<(), Error> {
    let all_rows = Filter::all(0..LAST_TIME_MS);
    let mut rows_of_names = filter_for(names);
    // The cluster roll-ups that howdah builds have no name that the hosts' rows lack.
    for file in files.iter().filter(|file| Level::of_rollup(&file.listed).is_none_or(|level| !level.is_cluster)) {
        let len_before = names.len();
        if len_before == 0 {
            break;
        }
        let imported = Level::of_imported(&file.listed);
        let is_cluster = imported.is_some_and(|level| level.is_cluster);
        // Imported rows may come without presence series, so their hosts can be found only in the rows themselves.
        let needs_all_rows = imported.is_some() && !is_cluster && !names.hosts.is_empty();
        for_each_series(shared, file, if needs_all_rows { &all_rows } else { &rows_of_names }, |series| {
            let metric = &series.metric;
            let app = if metric.is_presence() { &metric.name } else { &metric.app };
            let host = if is_cluster { Name::default() } else { series.host.clone() };
            if keeps_name(app, &host) {
                names.metrics.remove(metric);
                names.hosts.remove(&(host, app.clone(), metric.instance.clone()));
            }
        })?;
        if names.len() < len_before {
            rows_of_names = filter_for(names);
        }
    }
    Ok(())
}

/// Wants the rows of the metrics, and for the hosts only the presence series, which are short.
fn filter_for(names: &Names) -> Filter {
    let presence: Vec<Metric> = names.hosts.iter().map(|(_, app, instance)| Metric::presence(app, instance)).collect();
    Filter::new(names.metrics.iter().chain(&presence), None, 0..LAST_TIME_MS)
}

/// Visits the series of `file` that `filter` wants. Each has a single point, at the time of its first row.
fn for_each_series(
    shared: &Shared,
    file: &Arc<SeriesFile>,
    filter: &Filter,
    mut visit: impl FnMut(Series),
) -> Result<(), Error> {
    match level_of(file).step {
        Step::Raw => visit_first_rows::<Point>(shared, file, filter, &mut visit),
        _ => visit_first_rows::<Bucket>(shared, file, filter, &mut visit),
    }
}

fn visit_first_rows<R: Row<Key = AmsKey>>(
    shared: &Shared,
    file: &Arc<SeriesFile>,
    filter: &Filter,
    visit: &mut dyn FnMut(Series),
) -> Result<(), Error> {
    merge_files::<R>(&shared.bulk_reader(), vec![file.clone()], filter)?.try_for_each(|series| {
        let first = series.points.first().map(|row| Point { time_ms: row.time_ms(), value: 0.0 });
        visit(series.with(Vec::from_iter(first)));
        Ok(())
    })
}

fn level_of(file: &SeriesFile) -> Level {
    Level::of_rollup(&file.listed).or(Level::of_imported(&file.listed)).unwrap_or(Level::host(Step::Raw))
}
