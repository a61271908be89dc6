//! Asking AMS and howdah the same questions about what was imported.

use std::collections::BTreeMap;
use std::ops::Range;

use ams::{Failure, Parameters};
use chrono::DateTime;
use series::{Bucket, Name, Series, Statistic};

use super::Import;
use crate::client::Miss;
use crate::inventory::{Group, Listed};
use crate::piece::Piece;
use crate::reply::Reply;
use crate::{Error, Precision};

/// Comparing everything would take as long as the import.
const SERIES_PER_APP: usize = 5;
/// Of each series, the newest so many steps are compared: 12 hours of raw points, or two years of days.
const STEPS: i64 = 720;
/// A mean is stored as a sum and a count, so its last digits may differ.
const TOLERANCE: f64 = 1e-6;

/// How howdah's answers agree with AMS's.
#[derive(Debug, Default)]
pub struct Comparison {
    /// How many of AMS's rows were looked for.
    pub rows: usize,
    /// How many of those howdah lacks, or gives with another value.
    pub differing_rows: usize,
    /// The first difference of each series, and each series that could not be compared.
    pub differences: Vec<String>,
}

impl Import<'_> {
    /// Compares some series of each app at one precision. `howdah` answers `GET /metrics` from the archive.
    ///
    /// Only rows that were final in AMS when they were imported count. howdah computes newer ones itself,
    /// and its arithmetic is not always AMS's.
    pub async fn compare(
        &mut self,
        precision: Precision,
        howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, Failure>,
        comparison: &mut Comparison,
    ) -> Result<(), Error> {
        for Group { metrics, hosts } in &sample(&self.inventory.groups(precision)) {
            let Some(time_ms) = self.time_to_compare(precision, &metrics[0]) else { continue };
            let mut pieces = vec![Piece { precision, metrics, hosts, time_ms }];
            while let Some(piece) = pieces.pop() {
                let outcome = match (self.line.ask(&piece, true).await, piece.halves()) {
                    (Ok(reply), _) => compare_reply(reply, &piece, howdah, comparison).await,
                    (Err(Miss::TooLarge), Some(halves)) => {
                        pieces.extend(halves);
                        Ok(())
                    }
                    (Err(Miss::TooLarge), None) => Err("AMS refuses even one step of it".to_owned()),
                    (Err(Miss::Failed(cause)), _) => Err(format!("AMS fails: {cause}")),
                    (Err(Miss::Gone(error)), _) => return Err(error),
                };
                comparison.differences.extend(outcome.err().map(|cause| format!("{}: {cause}", title(&piece))));
            }
        }
        Ok(())
    }

    fn time_to_compare(&self, precision: Precision, listed: &Listed) -> Option<Range<i64>> {
        let step = precision.row_step();
        let done = self.progress.done(precision, &listed.metric)?;
        let horizon_ms = step.ceil(self.store.horizon_ms(precision.level.step, self.now_ms)) + step.ms();
        let start_ms = done.start.max(horizon_ms).max(done.end - STEPS * step.ms());
        (start_ms < done.end).then_some(start_ms..done.end)
    }
}

/// Single series, spread evenly over each app's metrics and hosts.
fn sample(groups: &[Group]) -> Vec<Group> {
    let mut by_app = BTreeMap::<&Name, Vec<(&Listed, &[Name])>>::new();
    for group in groups {
        for listed in &group.metrics {
            by_app.entry(&listed.metric.app).or_default().push((listed, &group.hosts));
        }
    }
    let mut sample = Vec::new();
    for metrics in by_app.values() {
        for (turn, (listed, hosts)) in metrics.iter().step_by(metrics.len().div_ceil(SERIES_PER_APP)).enumerate() {
            let host = hosts.get(turn * hosts.len() / SERIES_PER_APP);
            sample.push(Group { metrics: vec![(*listed).clone()], hosts: Vec::from_iter(host.cloned()) });
        }
    }
    sample
}

/// The error is the first difference.
async fn compare_reply(
    reply: Reply,
    piece: &Piece<'_>,
    howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, Failure>,
    comparison: &mut Comparison,
) -> Result<(), String> {
    let mut first_difference = None;
    for (theirs, _) in reply.rows(piece).series {
        let ours = ask_howdah(&theirs, piece, howdah).await.map_err(|cause| format!("howdah fails: {cause}"))?;
        comparison.rows += theirs.points.len();
        for found in theirs.points.iter().filter_map(|row| difference(row, ours.get(&row.start_ms))) {
            comparison.differing_rows += 1;
            first_difference.get_or_insert(found);
        }
    }
    first_difference.map_or(Ok(()), Err)
}

/// howdah's rows of the same series, by their start.
async fn ask_howdah(
    theirs: &Series<Bucket>,
    piece: &Piece<'_>,
    howdah: &impl AsyncFn(&Parameters) -> Result<Vec<u8>, Failure>,
) -> Result<BTreeMap<i64, Bucket>, String> {
    // Ambari 2.6 lists no instances, so only its answer names them.
    let metrics = &[Listed { metric: theirs.metric.clone(), ..piece.metrics[0].clone() }];
    // AMS answers with whole posts, whose points may lie outside the range.
    let margin_ms = piece.precision.margin_ms();
    let wider = Piece { metrics, time_ms: piece.time_ms.start - margin_ms..piece.time_ms.end + margin_ms, ..*piece };
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(wider.parameters()).finish();
    let body = howdah(&Parameters::parse(&query, None)).await.map_err(|failure| failure.to_string())?;
    let reply: Reply = serde_json::from_slice(&body).map_err(|error| error.to_string())?;
    let ours = reply.rows(&wider).series.into_iter().filter(|(ours, _)| ours.metric == theirs.metric);
    Ok(ours.flat_map(|(ours, _)| ours.points).map(|row| (row.start_ms, row)).collect())
}

fn difference(theirs: &Bucket, ours: Option<&Bucket>) -> Option<String> {
    let time = DateTime::from_timestamp_millis(theirs.start_ms).unwrap_or_default();
    let Some(ours) = ours else { return Some(format!("howdah lacks the row of {time}")) };
    let statistics = [("mean", Statistic::Mean), ("minimum", Statistic::Min), ("maximum", Statistic::Max)];
    statistics.into_iter().find_map(|(name, statistic)| {
        let expected = theirs.point(statistic).value;
        let found = ours.point(statistic).value;
        let is_equal = (found - expected).abs() <= TOLERANCE * expected.abs();
        (!is_equal).then(|| format!("the {name} at {time} is {expected} in AMS and {found} in howdah"))
    })
}

fn title(piece: &Piece<'_>) -> String {
    let metric = &piece.metrics[0].metric;
    let host = piece.hosts.first().map(|host| format!(" on {host}")).unwrap_or_default();
    format!("{}: {} of {}{host}", piece.precision.name, metric.name, metric.app)
}
