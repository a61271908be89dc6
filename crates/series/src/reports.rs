//! Many reports in three allocations, since a collector takes in a million of them each minute.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Details, LAST_TIME_MS, Metric, Name, Point, Report, Series, Treatment};

/// A list of [`Report`]s.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WriteBatch {
    /// All names. One that equals its like in the entry before is not repeated.
    text: String,
    entries: Vec<Entry>,
    #[serde(with = "packed")]
    points: Vec<Point>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// In the order of [`SeriesHeader::texts`].
    texts: [Range<u32>; 6],
    skips_aggregation: bool,
    treatment: Treatment,
    points: Range<u32>,
}

/// A [`Report`] without its points. An empty text stands for none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the fields of `Metric`, `Series` and `Details`")]
pub struct SeriesHeader<'a> {
    pub app: &'a str,
    pub name: &'a str,
    pub instance: &'a str,
    pub host: &'a str,
    pub kind: &'a str,
    pub units: &'a str,
    pub skips_aggregation: bool,
    pub treatment: Treatment,
}

impl WriteBatch {
    /// With room for so many reports of a usual size.
    pub fn with_capacity(len: usize) -> Self {
        Self {
            text: String::with_capacity(50 * len),
            entries: Vec::with_capacity(len),
            points: Vec::with_capacity(6 * len),
        }
    }

    /// Adds one. All together must be under 4 GiB.
    pub fn push(&mut self, heading: &SeriesHeader, points: &[Point]) {
        let mut texts = self.entries.last().map(|before| before.texts.clone()).unwrap_or_default();
        for (span, text) in texts.iter_mut().zip(heading.texts()) {
            if span.len() != text.len() || !text.is_empty() && self.text[wide(span)] != *text {
                *span = self.text.len() as u32..(self.text.len() + text.len()) as u32;
                self.text.push_str(text);
            }
        }
        let start = self.points.len() as u32;
        self.points.extend_from_slice(points);
        let SeriesHeader { skips_aggregation, treatment, .. } = *heading;
        self.entries.push(Entry { texts, skips_aggregation, treatment, points: start..self.points.len() as u32 });
    }

    /// Each, with the place of its points in [`Self::points`].
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (SeriesHeader<'_>, Range<usize>)> {
        self.entries.iter().map(|entry| {
            let text = |place: usize| &self.text[wide(&entry.texts[place])];
            let Entry { skips_aggregation, treatment, .. } = *entry;
            let (app, name, instance, host, kind, units) = (text(0), text(1), text(2), text(3), text(4), text(5));
            (SeriesHeader { app, name, instance, host, kind, units, skips_aggregation, treatment }, wide(&entry.points))
        })
    }

    /// Whether it could have been built by [`Self::push`]. One that was read from a file need not be.
    pub fn is_consistent(&self) -> bool {
        let is_in_bounds = |entry: &Entry| {
            entry.texts.iter().all(|span| self.text.get(wide(span)).is_some())
                && self.points.get(wide(&entry.points)).is_some()
        };
        self.entries.iter().all(is_in_bounds)
            && self.points.iter().all(|point| (0..LAST_TIME_MS).contains(&point.time_ms))
    }

    /// How many points are of filtered metrics.
    pub fn filtered_points(&self) -> usize {
        self.entries.iter().filter(|entry| entry.treatment == Treatment::Filtered).map(|entry| entry.points.len()).sum()
    }

    /// Those of all.
    pub fn points(&self) -> &[Point] {
        &self.points
    }

    /// The same, without a copy.
    pub fn into_points(self) -> Vec<Point> {
        self.points
    }

    /// Each by itself.
    pub fn to_vec(&self) -> Vec<Report> {
        self.iter().map(|(heading, points)| heading.with(self.points[points].to_vec())).collect()
    }
}

impl From<Vec<Report>> for WriteBatch {
    fn from(all: Vec<Report>) -> Self {
        let mut reports = Self::default();
        for Report { series, details } in all {
            let ([app, name, instance, host], Details { skips_aggregation, treatment, .. }) =
                (series.names(), &details);
            let [kind, units] = [&details.kind, &details.units].map(|text| text.as_deref().unwrap_or_default());
            let (skips_aggregation, treatment) = (*skips_aggregation, *treatment);
            reports.push(
                &SeriesHeader { app, name, instance, host, kind, units, skips_aggregation, treatment },
                &series.points,
            );
        }
        reports
    }
}

impl<'a> SeriesHeader<'a> {
    /// With names of its own.
    pub fn metric(&self) -> Metric {
        Metric { app: self.app.into(), name: self.name.into(), instance: self.instance.into() }
    }

    /// With texts of their own.
    pub fn details(&self) -> Details {
        let [kind, units] = [self.kind, self.units].map(|text| (!text.is_empty()).then(|| Name::from(text)));
        Details { kind, units, skips_aggregation: self.skips_aggregation, treatment: self.treatment }
    }

    /// Whether [`Self::details`] would equal `details`.
    #[inline]
    pub fn has(&self, details: &Details) -> bool {
        let is = |text: &str, kept: &Option<Name>| kept.as_ref().map_or(text.is_empty(), |kept| **kept == *text);
        (self.skips_aggregation, self.treatment) == (details.skips_aggregation, details.treatment)
            && is(self.kind, &details.kind)
            && is(self.units, &details.units)
    }

    /// The whole report.
    pub fn with(&self, points: Vec<Point>) -> Report {
        Report { series: Series { metric: self.metric(), host: self.host.into(), points }, details: self.details() }
    }

    fn texts(&self) -> [&'a str; 6] {
        [self.app, self.name, self.instance, self.host, self.kind, self.units]
    }
}

#[inline]
fn wide(span: &Range<u32>) -> Range<usize> {
    span.start as usize..span.end as usize
}

/// Points as plain bytes, which is several times quicker than number by number.
mod packed {
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::Point;

    pub fn serialize<S: Serializer>(points: &[Point], to: S) -> Result<S::Ok, S::Error> {
        let pairs: Vec<_> =
            points.iter().map(|point| [point.time_ms.to_le_bytes(), point.value.to_le_bytes()]).collect();
        to.serialize_bytes(pairs.as_flattened().as_flattened())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Point>, D::Error> {
        let (pairs, _) = <&[u8]>::deserialize(from)?.as_chunks().0.as_chunks();
        Ok(pairs
            .iter()
            .map(|[time, value]| Point { time_ms: i64::from_le_bytes(*time), value: f64::from_le_bytes(*value) })
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn what_goes_in_comes_out(rows in prop::collection::vec((prop::array::uniform6("[aé]{0,2}"), any::<bool>(), 0..3i64), 0..9)) {
            let report = |(texts, skips_aggregation, len): &([String; 6], bool, i64)| {
                let [app, name, instance, host, kind, units] = texts.each_ref().map(String::as_str);
                let heading = SeriesHeader { app, name, instance, host, kind, units, skips_aggregation: *skips_aggregation, ..SeriesHeader::default() };
                heading.with((0..*len).map(|time_ms| Point { time_ms, value: app.len() as f64 }).collect())
            };
            let all: Vec<Report> = rows.iter().map(report).collect();
            prop_assert_eq!(WriteBatch::from(all.clone()).to_vec(), all);
        }
    }
}
