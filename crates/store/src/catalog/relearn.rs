//! Finding names again in the rows, after a file of names was damaged. Their types and units come with their next points.

use std::sync::Arc;

use series::{LAST_TIME_MS, Point, Report, Step};

use crate::Error;
use crate::files::{Filter, Merge, Row};
use crate::holdings::Piece;
use crate::layout::Level;
use crate::reading::Reader;
use crate::stages::Shared;

/// Reads every file that has hosts' rows. Blocks.
pub(super) fn relearn(shared: &Arc<Shared>) -> Result<(), Error> {
    let reader = Reader::of_archive(shared, 0);
    for file in reader.holdings.archived.files() {
        let level = Level::of(&file.listed).or(Level::of_imported(&file.listed)).unwrap_or(Level::host(Step::Raw));
        let piece = Piece { step: level.step, time_ms: 0..LAST_TIME_MS, files: vec![file.clone()] };
        let pieces = (!level.is_cluster).then_some(piece).into_iter().collect();
        let read = reader.read(pieces, &Filter::all(0..LAST_TIME_MS), 0, |piece| match piece.step {
            Step::Raw => observe_all(shared, piece.points()?),
            _ => observe_all(shared, piece.buckets()?),
        });
        // That one is dealt with when it is asked for.
        read.or_else(|error| if let Error::Damaged { .. } = error { Ok(()) } else { Err(error) })?;
    }
    Ok(())
}

fn observe_all<R: Row>(shared: &Shared, mut merge: Merge<R>) -> Result<(), Error> {
    while let Some(series) = merge.next()? {
        let known = shared.read_catalog().directory().metrics.get(&series.metric).map(|known| known.details.clone());
        let first = series.points.iter().take(1).map(|row| Point { time_ms: row.time_ms(), value: 0.0 }).collect();
        if !series.metric.is_presence() {
            shared.observe(&[Report { series: series.with(first), details: known.unwrap_or_default() }]);
        }
    }
    Ok(())
}
