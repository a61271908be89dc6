//! What dashboards ask, beside VictoriaMetrics. No query is asked twice in a round, and no result is cached.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::fleet::{DAY_MS, Fleet, HOUR_MS, MINUTE_MS, TICK_MS};
use super::race::{Race, Results};
use super::recording::Track;
use super::tsdb::{PEERS, Tsdb, agree, ams_path, encoded, selector};
use super::{Figure, now_ms};
use crate::http;

const ROUNDS: usize = 7;
const SLICE_MS: u64 = 30_000;

/// The queries of the benchmark. Each covers a range that ends at a given time.
#[derive(Clone, Copy)]
pub(super) enum Question {
    Latest,
    HostHour,
    ClusterDay,
    TopTenOfHour,
    ClusterMonth,
}

/// A day of 100 hosts with 50 series each. It is asked while its last hour lies as 60 flushes left it, and after a merge.
pub(super) fn of_a_day(race: &Race) -> Result<Vec<Figure>> {
    const ASKED: [Question; 4] = [Question::Latest, Question::HostHour, Question::ClusterDay, Question::TopTenOfHour];
    let fleet = Fleet::new(race, 100 * race.scale, 50)?;
    let all = start_all(race)?;
    let end_ms = (now_ms()? - 6 * MINUTE_MS) / HOUR_MS * HOUR_MS;
    for tsdb in &all {
        fleet.send_each(HOUR_MS, tsdb, &(end_ms - DAY_MS..end_ms - HOUR_MS))?;
        tsdb.compact()?;
    }
    // howdah comes last, since it merges an hour by itself once that has been quiet for three minutes.
    for tsdb in all.iter().rev() {
        fleet.send_each(MINUTE_MS, tsdb, &(end_ms - HOUR_MS..end_ms))?;
    }
    let fresh = ask_in_turns(race, &all, &fleet, ASKED, end_ms)?;
    all.iter().try_for_each(Tsdb::compact)?;
    let merged = ask_in_turns(race, &all, &fleet, ASKED, end_ms)?;
    Ok(vec![
        merged.figure(0, "latest value", "ms").ahead_by(1.0),
        merged.figure(1, "one host, one hour", "ms").ahead_by(1.0),
        merged.figure(2, "cluster sum, one day", "ms").ahead_by(1.0),
        merged.figure(3, "top 10 hosts, one hour", "ms").ahead_by(1.0),
        fresh.figure(0, "before the last hour's merge: latest value", "ms").ahead_by(1.0),
        fresh.figure(1, "before the last hour's merge: one host, one hour", "ms").ahead_by(1.0),
        fresh.figure(2, "before the last hour's merge: cluster sum, one day", "ms").ahead_by(1.0),
        fresh.figure(3, "before the last hour's merge: top 10 hosts, one hour", "ms").ahead_by(1.0),
    ])
}

/// 30 days of 50 hosts with 4 series each.
pub(super) fn of_a_month(race: &Race) -> Result<Vec<Figure>> {
    let fleet = Fleet::new(race, 50 * race.scale, 4)?;
    let all = start_all(race)?;
    let end_ms = (now_ms()? - 6 * MINUTE_MS) / HOUR_MS * HOUR_MS;
    for tsdb in &all {
        fleet.send_each(12 * HOUR_MS, tsdb, &(end_ms - 30 * DAY_MS..end_ms))?;
        tsdb.compact()?;
    }
    let results = ask_in_turns(race, &all, &fleet, [Question::ClusterMonth], end_ms)?;
    Ok(vec![results.figure(0, "cluster sum over 30 days, by the hour", "ms").ahead_by(5.0)])
}

fn start_all(race: &Race) -> Result<Vec<Tsdb>> {
    (0..=usize::from(race.has_peers)).map(|contender| Tsdb::start(race, contender)).collect()
}

/// A round asks each question of each metric, and its figure is the mean time. The first round finds all caches cold.
pub(super) fn ask_in_turns<const N: usize>(
    race: &Race,
    all: &[Tsdb],
    fleet: &Fleet,
    questions: [Question; N],
    end_ms: u64,
) -> Result<Results<N>> {
    let client = http::client();
    let mut answers = HashMap::<_, Vec<f64>>::new();
    race.run(PEERS, ROUNDS, |contender, round| {
        let tsdb = &all[contender];
        let mut means_ms = [0.0; N];
        for (column, question) in questions.iter().enumerate() {
            for (number, track) in fleet.tracks.iter().enumerate() {
                let host = Fleet::host((round * 13 + number * 7) % fleet.hosts);
                let url = format!("{}{}", tsdb.url(), question.path(tsdb, track, &host, end_ms));
                let start = Instant::now();
                let reply = client.get(&url).call()?.body_mut().read_to_vec()?;
                means_ms[column] += start.elapsed().as_secs_f64() * 1000.0 / fleet.tracks.len() as f64;
                let values = question.values(&serde_json::from_slice(&reply)?);
                let values =
                    values.with_context(|| format!("{url} answers {:.300}", String::from_utf8_lossy(&reply)))?;
                let first = answers.entry((round, column, number)).or_insert_with(|| values.clone());
                ensure!(agree(first, &values), "the answers to {url} differ:\n{first:?}\n{values:?}");
            }
        }
        Ok(means_ms)
    })
}

impl Question {
    /// The range of time that the query covers, and the step of its answer.
    fn span(self, end_ms: u64) -> (Range<u64>, u64) {
        match self {
            Self::Latest => (end_ms - TICK_MS..end_ms, TICK_MS),
            Self::HostHour | Self::TopTenOfHour => (end_ms - HOUR_MS..end_ms, TICK_MS),
            Self::ClusterDay => (end_ms - DAY_MS..end_ms, SLICE_MS),
            Self::ClusterMonth => (end_ms - 30 * DAY_MS..end_ms, HOUR_MS),
        }
    }

    fn path(self, tsdb: &Tsdb, track: &Track, host: &str, end_ms: u64) -> String {
        let (Range { start, end }, step_ms) = self.span(end_ms);
        if let Tsdb::Howdah(..) = tsdb {
            let range = format!("&startTime={}&endTime={}", start + 1, end + 1);
            return match self {
                Self::Latest => ams_path(track, "", host),
                Self::HostHour => ams_path(track, "", host) + &range,
                Self::ClusterDay | Self::ClusterMonth => ams_path(track, "._sum", "") + &range,
                Self::TopTenOfHour => ams_path(track, "", "%") + &range + "&topN=10&topNFunction=avg&precision=seconds",
            };
        }
        let of_host = selector(track, host);
        let of_all = selector(track, "");
        let step = step_ms / 1000;
        let query = encoded(&match self {
            Self::Latest => format!("last_over_time({of_host}[5m])"),
            Self::HostHour => format!("last_over_time({of_host}[{step}s])"),
            Self::ClusterDay | Self::ClusterMonth => format!("sum(avg_over_time({of_all}[{step}s]))"),
            Self::TopTenOfHour => format!("topk_avg(10,last_over_time({of_all}[{step}s]))"),
        });
        let first = (start + step_ms) / 1000;
        let last = end / 1000;
        format!("/api/v1/query_range?query={query}&start={first}&end={last}&step={step}&nocache=1")
    }

    /// The values in a reply of howdah or VictoriaMetrics, or `None` if some are missing.
    /// Hosts may tie for the top ten, so only their sums are compared.
    fn values(self, reply: &Value) -> Option<Vec<f64>> {
        let of_howdah = |series: &Value| series["metrics"].as_object()?.values().map(Value::as_f64).collect();
        let of_peer =
            |series: &Value| series["values"].as_array()?.iter().map(|at| at[1].as_str()?.parse().ok()).collect();
        let all: Vec<Vec<f64>> = match reply["metrics"].as_array() {
            Some(all) => all.iter().map(of_howdah).collect::<Option<_>>()?,
            None => reply["data"]["result"].as_array()?.iter().map(of_peer).collect::<Option<_>>()?,
        };
        let (time_ms, step_ms) = self.span(30 * DAY_MS);
        all.iter().all(|values| values.len() as u64 == (time_ms.end - time_ms.start) / step_ms).then_some(())?;
        if let Self::TopTenOfHour = self {
            let mut sums: Vec<f64> = all.iter().map(|values| values.iter().sum()).collect();
            sums.sort_by(f64::total_cmp);
            return (sums.len() == 10).then_some(sums);
        }
        <[_; 1]>::try_from(all).ok().map(|[values]| values)
    }
}
