//! Turning series into a table's rows.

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

use super::columns::{self, Column, Content, Figure, Key};
use super::{Kind, UTC};

/// One batch in the making.
pub(super) struct Rows<'a> {
    kind: Kind,
    columns: &'a [Column],
    keys: Vec<Key<'a>>,
    /// For each row, the index of its key.
    owners: Vec<u32>,
    /// A row is one of these,
    points: Vec<Point>,
    /// or one of these, with the row's stamp in the place of its start.
    buckets: Vec<Bucket>,
    json: Option<StringBuilder>,
}

impl<'a> Rows<'a> {
    pub fn new(kind: Kind, columns: &'a [Column]) -> Self {
        let json =
            columns.iter().any(|(_, content)| *content == Content::Figure(Figure::Points)).then(StringBuilder::new);
        Self { kind, columns, keys: Vec::new(), owners: Vec::new(), points: Vec::new(), buckets: Vec::new(), json }
    }

    pub fn len(&self) -> usize {
        self.owners.len()
    }

    /// Of the minutes, only those that are stamped in `time_ms`.
    pub fn add_points(&mut self, key: Key<'a>, points: &[Point], time_ms: &Range<i64>) {
        match self.kind {
            Kind::Points => self.points.extend_from_slice(points),
            Kind::Summaries => self.buckets.extend(summary(points)),
            _ => {
                let minutes = points.chunk_by(|a, b| Step::Minute.floor(a.time_ms) == Step::Minute.floor(b.time_ms));
                for minute in minutes.filter(|minute| time_ms.contains(&minute[0].time_ms)) {
                    self.buckets.extend(summary(minute));
                    self.json.iter_mut().for_each(|json| append_json(json, minute));
                }
            }
        }
        self.own_new_rows(key);
    }

    pub fn add_buckets(&mut self, key: Key<'a>, buckets: &[Bucket]) {
        let offset_ms = ams::stamp_offset_ms(self.kind.level().step);
        self.buckets.extend(buckets.iter().map(|bucket| Bucket { start_ms: bucket.start_ms + offset_ms, ..*bucket }));
        self.own_new_rows(key);
    }

    /// Takes the rows so far.
    pub fn batch(&mut self, cluster: &str) -> Result<RecordBatch> {
        let owners = UInt32Array::from(std::mem::take(&mut self.owners));
        let mut values = Vec::new();
        for (_, content) in self.columns {
            values.push(match content {
                Content::Label(label) => take(&label.values(&self.keys, cluster), &owners, None)?,
                Content::Figure(figure) => self.figures(*figure),
            });
        }
        self.keys.clear();
        self.points.clear();
        self.buckets.clear();
        let options = RecordBatchOptions::new().with_row_count(Some(owners.len()));
        Ok(RecordBatch::try_new_with_options(columns::schema(self.columns), values, &options)?)
    }

    fn own_new_rows(&mut self, key: Key<'a>) {
        let len = self.points.len() + self.buckets.len();
        if len > self.owners.len() {
            self.owners.resize(len, self.keys.len() as u32);
            self.keys.push(key);
        }
    }

    fn figures(&mut self, figure: Figure) -> ArrayRef {
        let times = |times: Vec<i64>| Arc::new(TimestampMillisecondArray::from(times).with_timezone(UTC));
        let numbers = |of: fn(&Bucket) -> i64| self.buckets.iter().map(of).collect::<Vec<_>>();
        let doubles = |of: fn(&Bucket) -> f64| Arc::new(Float64Array::from_iter_values(self.buckets.iter().map(of)));
        match figure {
            Figure::Time if self.kind == Kind::Points => times(self.points.iter().map(|point| point.time_ms).collect()),
            Figure::Value => Arc::new(Float64Array::from_iter_values(self.points.iter().map(|point| point.value))),
            Figure::Time => times(numbers(|row| row.start_ms)),
            Figure::LastTime => times(numbers(|row| row.last.time_ms)),
            Figure::ServerTime => Arc::new(Int64Array::from(numbers(|row| row.start_ms))),
            Figure::Count => Arc::new(Int64Array::from(numbers(|row| row.count / row.slices.max(1)))),
            Figure::Sum => doubles(|row| row.sum),
            Figure::Total => doubles(|row| row.sum / row.slices as f64),
            Figure::MeanHosts => doubles(|row| row.count as f64 / row.slices as f64),
            Figure::Max => doubles(|row| row.max),
            Figure::Min => doubles(|row| row.min),
            Figure::Points => Arc::new(self.json.get_or_insert_default().finish()),
        }
    }
}

/// Stamped with the first point's time, as AMS stamps a posted entry.
fn summary(points: &[Point]) -> Option<Bucket> {
    let (first, last) = points.first().zip(points.last())?;
    let (mut sum, mut min, mut max) = (0.0, first.value, first.value);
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

fn append_json(json: &mut StringBuilder, points: &[Point]) {
    for (index, Point { time_ms, value }) in points.iter().enumerate() {
        write!(json, "{}\"{time_ms}\":{value:?}", if index == 0 { '{' } else { ',' }).ok();
    }
    json.append_value("}");
}
