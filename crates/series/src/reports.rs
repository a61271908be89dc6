//! Many reports in three allocations, since a collector takes in a million of them each minute.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Details, Metric, Name, Point, Report, Series, Treatment};

/// A list of [`Report`]s.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reports {
    /// All names. One that equals its like in the entry before is not repeated.
    text: String,
    entries: Vec<Entry>,
    points: Vec<Point>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    /// In the order of [`Heading::texts`].
    texts: [Range<u32>; 6],
    skips_aggregation: bool,
    treatment: Treatment,
    points: Range<u32>,
}

/// A [`Report`] without its points. An empty text stands for none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the fields of `Metric`, `Series` and `Details`")]
pub struct Heading<'a> {
    pub app: &'a str,
    pub name: &'a str,
    pub instance: &'a str,
    pub host: &'a str,
    pub kind: &'a str,
    pub units: &'a str,
    pub skips_aggregation: bool,
    pub treatment: Treatment,
}

impl Reports {
    /// Adds one. All together must be under 4 GiB.
    pub fn push(&mut self, heading: &Heading, points: &[Point]) {
        let (before, mut place) = (self.entries.last(), 0..);
        let texts = heading.texts().map(|text| {
            let known = before.zip(place.next()).map(|(entry, place)| entry.texts[place].clone());
            known.filter(|known| self.text[wide(known)] == *text).unwrap_or_else(|| {
                self.text.push_str(text);
                (self.text.len() - text.len()) as u32..self.text.len() as u32
            })
        });
        let start = self.points.len() as u32;
        self.points.extend_from_slice(points);
        let Heading { skips_aggregation, treatment, .. } = *heading;
        self.entries.push(Entry { texts, skips_aggregation, treatment, points: start..self.points.len() as u32 });
    }

    /// Each, with the place of its points in [`Self::points`].
    pub fn iter(&self) -> impl Iterator<Item = (Heading<'_>, Range<usize>)> {
        self.entries.iter().map(|Entry { texts, skips_aggregation, treatment, points }| {
            let [app, name, instance, host, kind, units] = texts.each_ref().map(|span| &self.text[wide(span)]);
            let (skips_aggregation, treatment) = (*skips_aggregation, *treatment);
            (Heading { app, name, instance, host, kind, units, skips_aggregation, treatment }, wide(points))
        })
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

impl From<Vec<Report>> for Reports {
    fn from(all: Vec<Report>) -> Self {
        let mut reports = Self::default();
        for Report { series, details } in all {
            let ([app, name, instance, host], Details { skips_aggregation, treatment, .. }) =
                (series.names(), &details);
            let [kind, units] = [&details.kind, &details.units].map(|text| text.as_deref().unwrap_or_default());
            let (skips_aggregation, treatment) = (*skips_aggregation, *treatment);
            reports.push(
                &Heading { app, name, instance, host, kind, units, skips_aggregation, treatment },
                &series.points,
            );
        }
        reports
    }
}

impl<'a> Heading<'a> {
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
    pub fn has(&self, details: &Details) -> bool {
        (self.skips_aggregation, self.treatment) == (details.skips_aggregation, details.treatment)
            && [self.kind, self.units]
                == [&details.kind, &details.units].map(|text| text.as_deref().unwrap_or_default())
    }

    /// The whole report.
    pub fn with(&self, points: Vec<Point>) -> Report {
        Report { series: Series { metric: self.metric(), host: self.host.into(), points }, details: self.details() }
    }

    fn texts(&self) -> [&'a str; 6] {
        [self.app, self.name, self.instance, self.host, self.kind, self.units]
    }
}

fn wide(span: &Range<u32>) -> Range<usize> {
    span.start as usize..span.end as usize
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
                let heading = Heading { app, name, instance, host, kind, units, skips_aggregation: *skips_aggregation, ..Heading::default() };
                heading.with((0..*len).map(|time_ms| Point { time_ms, value: app.len() as f64 }).collect())
            };
            let all: Vec<Report> = rows.iter().map(report).collect();
            prop_assert_eq!(Reports::from(all.clone()).to_vec(), all);
        }
    }
}
