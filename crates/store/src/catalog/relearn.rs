//! Finding names again in the rows, after a file of names was damaged. Their types and units come with their next points.

use std::sync::Arc;

use series::{LAST_TIME_MS, Point, Report, Series, Step};

use crate::Error;
use crate::files::{Filter, Merge, Row, SeriesFile};
use crate::holdings::Piece;
use crate::layout::Level;
use crate::reading::Reader;
use crate::stages::Shared;

/// Reads every file that has hosts' rows. Blocks.
pub(super) fn relearn(shared: &Arc<Shared>) -> Result<(), Error> {
    let archived = shared.read().archived.clone();
    for file in archived.files().filter(|file| !level_of(file).is_cluster) {
        let read = each_series(shared, file, &Filter::all(0..LAST_TIME_MS), |series| {
            let known =
                shared.read_catalog().directory().metrics.get(&series.metric).map(|known| known.details.clone());
            if !series.metric.is_presence() {
                shared.observe(&[Report { series, details: known.unwrap_or_default() }]);
            }
        });
        // That one is dealt with when it is asked for.
        read.or_else(|error| if let Error::Damaged { .. } = error { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

/// Visits the series of a file that `filter` wants, each with one point at the time of its first row. Blocks.
pub(super) fn each_series(
    shared: &Arc<Shared>,
    file: &Arc<SeriesFile>,
    filter: &Filter,
    mut visit: impl FnMut(Series),
) -> Result<(), Error> {
    let piece = Piece { step: level_of(file).step, time_ms: 0..LAST_TIME_MS, files: vec![file.clone()] };
    Reader::of_archive(shared, 0).read(vec![piece], filter, 0, |piece| match piece.step {
        Step::Raw => visit_all(piece.points()?, &mut visit),
        _ => visit_all(piece.buckets()?, &mut visit),
    })
}

fn level_of(file: &SeriesFile) -> Level {
    Level::of(&file.listed).or(Level::of_imported(&file.listed)).unwrap_or(Level::host(Step::Raw))
}

fn visit_all<R: Row>(mut merge: Merge<R>, visit: &mut impl FnMut(Series)) -> Result<(), Error> {
    while let Some(series) = merge.next()? {
        let first = series.points.iter().take(1).map(|row| Point { time_ms: row.time_ms(), value: 0.0 }).collect();
        visit(series.with(first));
    }
    Ok(())
}
