//! The body of `POST /metrics`.

mod entry;
mod scan;

use std::collections::BTreeMap;
use std::fmt;

use entry::{Entry, Unreadable};
use series::{Name, Point, Series, SeriesHeader, Step, WriteBatch};

use crate::{Failure, Rules};

pub(crate) const MAX_NAME_LEN: usize = 2048;
/// Of an entry as a sink writes it, with a minute of points.
const USUAL_ENTRY_LEN: usize = 300;
/// A time below this is a time in seconds.
pub const FIRST_TIME_IN_MS: i64 = 9_999_999_999;

/// A body, sorted into what can be stored and what cannot.
#[derive(Debug, Default, PartialEq)]
pub struct Post {
    /// The good entries, with their good points.
    pub reports: WriteBatch,
    /// The bad ones. Java sinks never send a batch again, so these must not fail the others.
    pub rejections: Rejections,
    /// Points that are too far ahead, too old, or of a series that was not admitted.
    pub refused_points: usize,
    /// Values that say "no measurement": null, an empty string, NaN or an infinity.
    pub empty_values: usize,
    /// The time of each host's newest point, refused or not.
    pub newest_ms: BTreeMap<Name, i64>,
}

/// The entries of one body that were skipped, or lost points.
#[derive(Debug, Default, PartialEq)]
pub struct Rejections {
    /// The first few.
    pub listed: Vec<Rejection>,
    /// Of all.
    pub count: usize,
}

/// One of them.
#[derive(Debug, PartialEq)]
pub struct Rejection {
    /// Its place in the body, from 0.
    pub index: usize,
    /// Its metric's name, if it has one.
    pub name: Option<Name>,
    /// Its host, if it has one.
    pub host: Option<Name>,
    /// What is wrong with it.
    pub cause: String,
}

/// Sorts the entries of one body.
struct Sorter<'a> {
    post: Post,
    rules: &'a Rules,
    oldest_ms: i64,
    now_ms: i64,
    admits: &'a dyn Fn(&SeriesHeader, i64) -> bool,
    index: usize,
}

/// Reads a body that came at `now_ms`. Only JSON that is malformed as a whole is an error, which names the place.
/// `admits` is asked about each series, with the time of one of its points.
pub fn read_post(
    body: &[u8],
    rules: &Rules,
    oldest_ms: i64,
    now_ms: i64,
    admits: &dyn Fn(&SeriesHeader, i64) -> bool,
) -> Result<Post, Failure> {
    let start = || {
        let post = Post { reports: WriteBatch::with_capacity(body.len() / USUAL_ENTRY_LEN), ..Post::default() };
        Sorter { post, rules, oldest_ms, now_ms, admits, index: 0 }
    };
    let mut sorter = start();
    if str::from_utf8(body).ok().and_then(|text| scan::entries(text, |entry| sorter.take(Ok(entry)))).is_none() {
        sorter = start();
        entry::parse_each(body, |entry| sorter.take(entry))?;
    }
    Ok(sorter.post)
}

/// A body that howdah and AMS both accept.
pub fn write_post(series: &[Series]) -> Vec<u8> {
    crate::reply::series_reply(series, false)
}

impl Rejections {
    /// Keeps the reply to a large bad batch small, and its memory too.
    const MOST_LISTED: usize = 100;

    pub(crate) fn push(&mut self, rejection: Rejection) {
        self.count += 1;
        if self.listed.len() < Self::MOST_LISTED {
            self.listed.push(rejection);
        }
    }
}

impl Sorter<'_> {
    fn take(&mut self, entry: Result<&mut Entry, Unreadable>) {
        let admitted = entry.and_then(|entry| {
            self.admit(entry).map_err(|cause| {
                let [name, host] =
                    [entry.heading.name, entry.heading.host].map(|text| (!text.is_empty()).then(|| text.into()));
                Unreadable { name, host, cause }
            })
        });
        if let Err(Unreadable { name, host, cause }) = admitted {
            self.post.rejections.push(Rejection { index: self.index, name, host, cause });
        }
        self.index += 1;
    }

    /// Keeps the points that are in time, and says what is wrong with the others.
    fn admit(&mut self, Entry { heading, points, empty_values }: &mut Entry) -> Result<(), String> {
        check_names(heading)?;
        let instance = self.rules.default_instance.as_deref().filter(|_| heading.instance.is_empty());
        let treatment = self.rules.treatment(heading.app, heading.name);
        let heading = SeriesHeader { instance: instance.unwrap_or(heading.instance), treatment, ..*heading };
        self.post.empty_values += *empty_values;
        if let Some(newest_ms) = points.iter().map(|point| point.time_ms).max() {
            match self.post.newest_ms.get_mut(heading.host) {
                Some(kept) => *kept = newest_ms.max(*kept),
                None => _ = self.post.newest_ms.insert(heading.host.into(), newest_ms),
            }
        }
        let in_time = self.oldest_ms..=self.now_ms + Step::Hour.ms();
        let refused: Vec<Point> = points.extract_if(.., |point| !in_time.contains(&point.time_ms)).collect();
        self.post.refused_points += refused.len();
        if points.first().is_some_and(|point| !(self.admits)(&heading, point.time_ms)) {
            self.post.refused_points += points.len();
            return Err(
                "it is a new series, and the memory for names is full; stop its sender, or raise --memory".into()
            );
        }
        self.post.reports.push(&heading, points);
        let Some(Point { time_ms, .. }) = refused.first() else { return Ok(()) };
        let cause = match time_ms {
            _ if *time_ms > self.now_ms => "is more than an hour ahead; check the host's clock",
            0..FIRST_TIME_IN_MS => "is older than the retention; times must be in milliseconds",
            _ => "is older than the retention",
        };
        Err(format!("{} of its points were refused: the time {time_ms} {cause}", refused.len()))
    }
}

fn check_names(SeriesHeader { app, name, instance, host, kind, units, .. }: &SeriesHeader) -> Result<(), String> {
    let required = [("metricname", name), ("appid", app), ("hostname", host)];
    if let Some((field, _)) = required.iter().find(|(_, text)| text.is_empty()) {
        return Err(format!("it has no {field} (field names are in lower case)"));
    }
    let optional = [("instanceid", instance), ("type", kind), ("units", units)];
    let too_long = required.iter().chain(&optional).find(|(_, text)| text.len() > MAX_NAME_LEN);
    too_long.map_or(Ok(()), |(field, _)| Err(format!("its {field} is longer than {MAX_NAME_LEN} bytes")))
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "entry {}", self.index)?;
        self.name.iter().try_for_each(|name| write!(f, ", {name:.200}"))?;
        self.host.iter().try_for_each(|host| write!(f, " of {host:.200}"))?;
        write!(f, ": {}", self.cause)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use series::{Details, Metric, Report};

    use super::*;

    const NOW_MS: i64 = 1_800_000_000_000;

    fn read_body(body: &[u8]) -> Result<Post, Failure> {
        read_post(body, &Rules::default(), 0, NOW_MS, &|_, _| true)
    }

    #[test]
    fn an_entry_in_another_encoding_is_skipped_alone() {
        let good = entry(r#""metrics":{"1":2}"#);
        let post =
            read_body(&[br#"{"metrics":[{"metricname":"caf"#, &[0xe9][..], br#""},"#, good.as_bytes(), b"]}"].concat())
                .unwrap();
        assert_eq!((post.reports.iter().count(), &*post.rejections.listed[0].cause), (1, "it is not in UTF-8"));
    }

    fn entry(rest: &str) -> String {
        format!(r#"{{"metricname":"m","appid":"a","hostname":"h",{rest}}}"#)
    }

    fn read(entries: &[String]) -> Post {
        read_body(format!(r#"{{"metrics":[{}]}}"#, entries.join(",")).as_bytes()).unwrap()
    }

    #[test]
    fn values_are_read_as_ams_reads_them() {
        let values = r#""metrics":{"1":1,"2":2.5E10,"3":"12.50","4":null,"5":"","6":"NaN","7":"-Infinity","8":1e999,"9":NaN,"10":-Infinity,"1":-3}"#;
        let post = read(&[entry(values)]);
        let points: Vec<_> =
            post.reports.to_vec()[0].series.points.iter().map(|point| (point.time_ms, point.value)).collect();
        assert_eq!((points, post.empty_values), (vec![(1, 1.0), (2, 2.5e10), (3, 12.5), (1, -3.0)], 7));
    }

    #[test]
    fn a_bare_nan_changes_no_name() {
        let post = read(&[entry(r#""units":"\"NaN\\","type":"NaN","metrics":{"1":NaN}"#)]);
        let Details { kind, units, .. } = &post.reports.to_vec()[0].details;
        assert_eq!((kind.as_deref(), units.as_deref()), (Some("NaN"), Some("\"NaN\\")));
    }

    #[test]
    fn points_out_of_time_are_refused_and_the_others_kept() {
        let (oldest_ms, last_ms) = (NOW_MS - 1000, NOW_MS + 3_600_000);
        for (time_ms, cause) in
            [(last_ms + 1, "hour ahead"), (oldest_ms - 1, "retention"), (NOW_MS / 1000, "in milliseconds")]
        {
            let entry = entry(&format!(r#""metrics":{{"{oldest_ms}":1,"{time_ms}":2,"{last_ms}":3}}"#));
            let post = read_post(
                format!(r#"{{"metrics":[{entry}]}}"#).as_bytes(),
                &Rules::default(),
                oldest_ms,
                NOW_MS,
                &|_, _| true,
            )
            .unwrap();
            assert_eq!((post.reports.to_vec()[0].series.points.len(), post.refused_points), (2, 1));
            let message = post.rejections.listed[0].to_string();
            assert!(message.starts_with("entry 0, m of h: 1 of its points") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn an_absent_null_or_empty_instance_is_none() {
        let post = read(&[r#""metrics":{}"#, r#""instanceid":null"#, r#""instanceid":"","metadata":null"#].map(entry));
        assert!(
            post.reports.iter().count() == 3
                && post.reports.to_vec().iter().all(|report| report.series.metric == Metric::new("a", "m"))
        );
    }

    #[test]
    fn details_are_kept() {
        let post = read(&[entry(r#""type":"COUNTER","units":"","metadata":{"skipAggregation":"true","x":"y"}"#)]);
        assert_eq!(
            post.reports.to_vec()[0].details,
            Details { kind: Some("COUNTER".into()), units: None, skips_aggregation: true, ..Details::default() }
        );
    }

    #[test]
    fn a_bad_entry_is_named_and_harms_no_other() {
        for (bad, cause) in [
            (r#"{"metricName":"m","appid":"a","hostname":"h"}"#.to_owned(), "no metricname"),
            (entry(r#""metrics":{"1.5":1}"#), "1.5 is not a time"),
            (entry(r#""metrics":{"1":"1,5"}"#), "at 1 is not a number"),
            (entry(r#""metrics":[1]"#), "an object of times and values"),
            (entry(&format!(r#""units":"{}""#, "x".repeat(2049))), "longer than 2048"),
            ("7".to_owned(), "expected an object"),
        ] {
            let post = read(&[entry(r#""metrics":{"1":1}"#), bad]);
            assert_eq!((post.reports.iter().count(), post.rejections.listed[0].index), (1, 1));
            assert!(post.rejections.listed[0].cause.contains(cause), "{:?}", post.rejections);
        }
    }

    #[test]
    fn malformed_json_is_refused_with_its_place() {
        let failure = read_body(b"{\"metrics\":[\n  {\"metricname\" \"m\"}]}").unwrap_err();
        assert_eq!(failure.to_string(), "malformed JSON: expected `:` at line 2 column 17");
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back_exactly(
            names in prop::array::uniform3(".+"),
            instance: String,
            points in prop::collection::vec((0..=NOW_MS, prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL), 0..9),
        ) {
            let [app, name, host] = names.map(Name::from);
            let points = points.into_iter().map(|(time_ms, value)| Point { time_ms, value }).collect();
            let series = Series { metric: Metric { app, name, instance: instance.into() }, host, points };
            let post = read_body(&write_post(std::slice::from_ref(&series)))?;
            prop_assert_eq!(post.reports.to_vec(), [Report { series, details: Details::default() }]);
        }

        #[test]
        fn a_cut_body_is_refused(at: prop::sample::Index) {
            let body = format!(r#"{{"metrics":[{}]}}"#, entry(r#""metrics":{"1":1}"#));
            prop_assert!(read_body(&body.as_bytes()[..at.index(body.len())]).is_err());
        }
    }
}
