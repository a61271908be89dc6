//! Turns series into the rows of an Arrow batch.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchOptions, StringBuilder, TimestampMillisecondArray,
    UInt32Array,
};
use datafusion::arrow::compute::take;
use datafusion::error::Result;
use series::{Bucket, Point, Step};

use super::columns::{self, Column, Content, Measure, SeriesKey};
use super::table::SeriesKind;
use crate::types::UTC;

/// Collects the rows of one batch. Only the columns that the query reads are built.
pub(super) struct BatchBuilder<'a> {
    kind: SeriesKind,
    columns: &'a [Column],
    keys: Vec<SeriesKey<'a>>,
    /// For each row, the index of its series in `keys`.
    key_indices: Vec<u32>,
    /// The rows of the table `points`.
    points: Vec<Point>,
    /// The rows of any other table. Each has the time that the table shows in place of its start.
    buckets: Vec<Bucket>,
    /// The column of [`Measure::Points`], if the query reads it.
    json: Option<StringBuilder>,
}

impl<'a> BatchBuilder<'a> {
    pub fn new(kind: SeriesKind, columns: &'a [Column]) -> Self {
        let json =
            columns.iter().any(|(_, content)| *content == Content::Measure(Measure::Points)).then(StringBuilder::new);
        Self { kind, columns, keys: Vec::new(), key_indices: Vec::new(), points: Vec::new(), buckets: Vec::new(), json }
    }

    pub fn len(&self) -> usize {
        self.key_indices.len()
    }

    /// Adds the rows for some points of one series. A table of minutes only gets the minutes whose first point is in
    /// `time_ms`. For the other tables, the store has already applied the range.
    pub fn add_points(&mut self, key: SeriesKey<'a>, points: &[Point], time_ms: &Range<i64>) {
        match self.kind {
            SeriesKind::Points => self.points.extend_from_slice(points),
            SeriesKind::Summaries => self.buckets.extend(summarize_run(points)),
            _ => {
                let minutes = points.chunk_by(|a, b| Step::Minute.floor(a.time_ms) == Step::Minute.floor(b.time_ms));
                for minute in minutes.filter(|minute| time_ms.contains(&minute[0].time_ms)) {
                    self.buckets.extend(summarize_run(minute));
                    self.json.iter_mut().for_each(|json| append_json(json, minute));
                }
            }
        }
        self.assign_new_rows(key);
    }

    /// Adds a row for each bucket, at the time that AMS would stamp it with.
    pub fn add_buckets(&mut self, key: SeriesKey<'a>, buckets: &[Bucket]) {
        let offset_ms = ams::stamp_offset_ms(self.kind.level().step);
        self.buckets.extend(buckets.iter().map(|bucket| Bucket { start_ms: bucket.start_ms + offset_ms, ..*bucket }));
        self.assign_new_rows(key);
    }

    /// Returns the rows so far as a batch, and starts the next one.
    pub fn finish(&mut self, cluster: &str) -> Result<RecordBatch> {
        let key_indices = UInt32Array::from(std::mem::take(&mut self.key_indices));
        let mut values = Vec::new();
        for (_, content) in self.columns {
            values.push(match content {
                Content::Label(label) => take(&label.values(&self.keys, cluster), &key_indices, None)?,
                Content::Measure(measure) => self.measure_values(*measure),
            });
        }
        self.keys.clear();
        self.points.clear();
        self.buckets.clear();
        let options = RecordBatchOptions::new().with_row_count(Some(key_indices.len()));
        Ok(RecordBatch::try_new_with_options(columns::schema(self.columns), values, &options)?)
    }

    /// Records that the rows which were just added belong to the series `key`.
    fn assign_new_rows(&mut self, key: SeriesKey<'a>) {
        let len = self.points.len() + self.buckets.len();
        if len > self.key_indices.len() {
            self.key_indices.resize(len, self.keys.len() as u32);
            self.keys.push(key);
        }
    }

    fn measure_values(&mut self, measure: Measure) -> ArrayRef {
        let times = |times: Vec<i64>| Arc::new(TimestampMillisecondArray::from(times).with_timezone(UTC));
        let numbers = |of: fn(&Bucket) -> i64| self.buckets.iter().map(of).collect::<Vec<_>>();
        let doubles = |of: fn(&Bucket) -> f64| Arc::new(Float64Array::from_iter_values(self.buckets.iter().map(of)));
        match measure {
            Measure::Time if self.kind == SeriesKind::Points => {
                times(self.points.iter().map(|point| point.time_ms).collect())
            }
            Measure::Value => Arc::new(Float64Array::from_iter_values(self.points.iter().map(|point| point.value))),
            Measure::Time => times(numbers(|row| row.start_ms)),
            Measure::LastTime => times(numbers(|row| row.last.time_ms)),
            Measure::ServerTime => Arc::new(Int64Array::from(numbers(|row| row.start_ms))),
            Measure::Count => Arc::new(Int64Array::from(numbers(|row| row.count / row.slices.max(1)))),
            Measure::Sum => doubles(|row| row.sum),
            Measure::Total => doubles(|row| row.sum / row.slices as f64),
            Measure::MeanHosts => doubles(|row| row.count as f64 / row.slices as f64),
            Measure::Max => doubles(|row| row.max),
            Measure::Min => doubles(|row| row.min),
            Measure::Points => Arc::new(self.json.get_or_insert_default().finish()),
        }
    }
}

/// Sums `points` up in one bucket. It starts at the first point's time, as AMS's row for a posted entry does.
fn summarize_run(points: &[Point]) -> Option<Bucket> {
    let (first, last) = points.first().zip(points.last())?;
    let mut sum = 0.0;
    let mut min = first.value;
    let mut max = first.value;
    for Point { value, .. } in points {
        sum += value;
        // Values are finite, and a plain comparison is much quicker than `f64::min`.
        min = if *value < min { *value } else { min };
        max = if *value > max { *value } else { max };
    }
    Some(Bucket {
        start_ms: first.time_ms,
        sum,
        count: (points.len() as u64).cast_signed(),
        min,
        max,
        slices: 0,
        last: *last,
    })
}

/// Appends one value of the form `{"TIME":VALUE,...}`. `points` must not be empty.
fn append_json(json: &mut StringBuilder, points: &[Point]) {
    for (index, Point { time_ms, value }) in points.iter().enumerate() {
        write!(json, "{}\"{time_ms}\":{value:?}", if index == 0 { '{' } else { ',' }).ok();
    }
    json.append_value("}");
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::util::display::array_value_to_string;
    use series::{HostUuid, Name};
    use store::Level;

    use super::*;

    fn columns(kind: SeriesKind, names: &[&str]) -> Vec<Column> {
        kind.columns().into_iter().filter(|(name, _)| names.contains(name)).collect()
    }

    fn rows(builder: &mut BatchBuilder) -> Vec<String> {
        let batch = builder.finish("c").unwrap();
        let row = |row| batch.columns().iter().map(move |column| array_value_to_string(column, row).unwrap());
        (0..batch.num_rows()).map(|index| row(index).collect::<Vec<_>>().join(" ")).collect()
    }

    #[test]
    fn a_minute_is_one_row_that_counts_if_its_first_point_is_in_the_range() {
        let columns = columns(SeriesKind::Minutes, &["server_time", "metric_sum", "metrics", "hostname"]);
        let hosts = ["early", "late"].map(Name::from);
        let mut builder = BatchBuilder::new(SeriesKind::Minutes, &columns);
        for (host, times) in hosts.iter().zip([&[1_000, 30_000][..], &[20_000, 59_999, 60_000]]) {
            let points: Vec<Point> = times.iter().map(|&time_ms| Point { time_ms, value: 1.5 }).collect();
            let key = SeriesKey { metric: None, host: Some((host, HostUuid([1; 4]))) };
            builder.add_points(key, &points, &(10_000..70_000));
        }
        let expected = [r#"20000 3.0 {"20000":1.5,"59999":1.5} late"#, r#"60000 1.5 {"60000":1.5} late"#];
        assert_eq!(rows(&mut builder), expected);
        assert_eq!(builder.len(), 0);
    }

    #[test]
    fn a_clusters_sum_and_count_are_means_over_its_slices() {
        let kind = SeriesKind::Rollups(Level::cluster(Step::Hour));
        let columns = columns(kind, &["metric_sum", "metric_count"]);
        let bucket = Bucket { sum: 30.0, count: 5, slices: 2, ..Bucket::of(Point { time_ms: 0, value: 6.0 }) };
        let mut builder = BatchBuilder::new(kind, &columns);
        builder.add_buckets(SeriesKey { metric: None, host: None }, &[bucket]);
        assert_eq!(rows(&mut builder), ["15.0 2.5"]);
    }
}
