//! Storing rows that AMS has rolled up. Their points are gone, so they stand apart from howdah's own.

use series::{Bucket, Details, Name, Report, Series, Statistic, Step};

use crate::files::{FileWriter, Packing, Row, Weight};
use crate::holdings::Archived;
use crate::table::DataFile;
use crate::{Error, Level, Store};

impl Store {
    /// Commits `rows` and their names. In answers they hold over what the store computes for the same step.
    /// A series may come more than once.
    pub async fn import(&self, level: Level, mut rows: Vec<(Series<Bucket>, Details)>) -> Result<(), Error> {
        self.recorder()?;
        rows.sort_by(|(a, _), (b, _)| a.names().cmp(&b.names()));
        let names = rows.iter().filter(|(series, _)| !series.metric.is_presence()).map(|(series, details)| {
            let points = series.points.iter().map(|row| row.point(Statistic::Mean)).collect();
            let host = if level.is_cluster { Name::default() } else { series.host.clone() };
            Report { series: Series { host, ..series.with(points) }, details: details.clone() }
        });
        let observe_names = || names.clone().for_each(|report| self.shared.observe(&[report]));
        observe_names();

        let encode = || {
            let mut writer = FileWriter::new(Packing::Quick)?;
            for pieces in rows.chunk_by(|(a, _), (b, _)| a.names() == b.names()) {
                let mut buckets = pieces.iter().flat_map(|(series, _)| series.points.iter().copied()).collect();
                Bucket::tidy(&mut buckets);
                writer.push(&pieces[0].0, &buckets)?;
            }
            writer.finish()
        };
        let encoded = tokio::task::block_in_place(encode).map_err(|error| Error::table(self.location(), &error))?;
        let first_ms = rows.iter().flat_map(|(series, _)| &series.points).map(|row| row.start_ms).min();
        let Some((encoded, first_ms)) = encoded.zip(first_ms) else { return Ok(()) };
        let file = DataFile::new(Weight::default().path(&level.imported_dir(first_ms), "imported"), &encoded);

        let mut tables = self.tables.lock().await;
        tables.refresh(&self.shared).await?;
        let file = tables.rollups.directory.upload(file, encoded.bytes).await?;
        tables.rollups.replace(&[file], |_| Some(Vec::new())).await?;
        tables.refresh(&self.shared).await?;
        // A collector's upkeep may have retired the names while they had no rows yet.
        observe_names();
        let has_unsaved_names = self.shared.read_catalog().has_unsaved_names();
        if has_unsaved_names { tables.refresh(&self.shared).await } else { Ok(()) }
    }
}

impl Archived {
    /// AMS keeps fine rows for less time than howdah, so after an import retention does not tell where they begin.
    pub fn coarser_until_ms(&self, level: Level) -> i64 {
        let is_coarser =
            |other: &Level| other.is_cluster == level.is_cluster && other.step > level.step.max(Step::Minute);
        let coarser = self.imported.iter().filter(|(other, _)| is_coarser(other));
        let ends = coarser.flat_map(|(other, files)| {
            files
                .iter()
                .filter_map(|file| Some((file.first_ms()? + other.step.ms(), file.last_ms()? + other.step.ms())))
        });
        let Some((first_end_ms, last_end_ms)) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else { return 0 };
        let own = [self.hours.values().next(), self.imported.get(&level)].into_iter().flatten().flatten();
        let rolled = self.rollups.range((level, 0)..(level, i64::MAX)).next().map(|((_, start_ms), _)| *start_ms);
        let first_ms = own.filter_map(|file| file.first_ms()).chain(rolled).fold(last_end_ms, i64::min);
        if first_end_ms <= first_ms { first_ms } else { 0 }
    }
}
