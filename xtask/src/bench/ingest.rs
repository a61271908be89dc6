//! Taking points in and keeping them, beside VictoriaMetrics.

use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::fleet::{Fleet, HOUR_MS, MINUTE_MS, TICK_MS, jitter_ms};
use super::race::Race;
use super::recording::{self, SAMPLES, Track};
use super::tsdb::{Body, Connection, PEERS, Tsdb};
use super::{Figure, cpu_seconds, now_ms, peak_mb};

const SERIES_PER_SMALL_POST: usize = 10;

/// 200 hosts post 1,000 series each, a minute of points at a time. A flush follows each minute, as at the true pace.
pub(super) fn steady(race: &Race) -> Result<Vec<Figure>> {
    let fleet = Fleet::new(race, 200 * race.scale, 1000)?;
    let results = race.run(PEERS, race.long_rounds(), |contender, _| {
        let tsdb = Tsdb::start(race, contender)?;
        let time_ms = last_minutes(11)?;
        let mut spent_s = cpu_seconds(tsdb.daemon())?;
        let mut cpu_of = |work: &dyn Fn() -> Result<()>| {
            work()?;
            let before_s = std::mem::replace(&mut spent_s, cpu_seconds(tsdb.daemon())?);
            anyhow::Ok(spent_s - before_s)
        };
        let second_minute_ms = time_ms.start + MINUTE_MS;
        let first_s = cpu_of(&|| fleet.send_each(MINUTE_MS, &tsdb, &(time_ms.start..second_minute_ms)))?;
        let steady_s = cpu_of(&|| fleet.send_each(MINUTE_MS, &tsdb, &(second_minute_ms..time_ms.end)))?;
        let merge_s = cpu_of(&|| tsdb.compact())?;
        fleet.check(&tsdb, &time_ms)?;
        Ok([first_s, steady_s, steady_s + merge_s])
    })?;
    Ok(vec![
        results.figure(0, "first sight of 200,000 series, CPU", "s").ahead_by(3.0),
        results.figure(1, "12 million more points, flushes included, CPU", "s").ahead_by(2.0),
        results.figure(2, "the same with a full merge, CPU", "s"),
    ])
}

/// Each of 1,000 hosts keeps a connection, and posts ten series at a time. All have a post under way all the time.
pub(super) fn small_posts(race: &Race) -> Result<Vec<Figure>> {
    let fleet = Fleet::new(race, 1000 * race.scale, 100)?;
    let results = race.run(PEERS, race.long_rounds(), |contender, _| {
        let tsdb = Tsdb::start(race, contender)?;
        let time_ms = last_minutes(11)?;
        fleet.send_each(MINUTE_MS, &tsdb, &(time_ms.start..time_ms.start + MINUTE_MS))?;
        let mut connections: Vec<_> = (0..fleet.hosts).map(|_| Connection::open(&tsdb)).collect::<Result<_>>()?;
        let start = Instant::now();
        let cpu_before = cpu_seconds(tsdb.daemon())?;
        let mut is_under_way = false;
        for minute_ms in time_ms.clone().step_by(MINUTE_MS as usize).skip(1) {
            for tracks in fleet.tracks.chunks(SERIES_PER_SMALL_POST) {
                for (host, connection) in connections.iter_mut().enumerate() {
                    if is_under_way {
                        connection.end_post()?;
                    }
                    connection.begin_post(&Fleet::body(&tsdb, tracks, host, &(minute_ms..minute_ms + MINUTE_MS)))?;
                }
                is_under_way = true;
            }
        }
        connections.iter_mut().try_for_each(Connection::end_post)?;
        tsdb.flush()?;
        let measured = [start.elapsed().as_secs_f64(), cpu_seconds(tsdb.daemon())? - cpu_before];
        fleet.check(&tsdb, &time_ms)?;
        Ok(measured)
    })?;
    Ok(vec![
        results.figure(0, "100,000 posts from 1,000 connections, and a flush", "s").ahead_by(1.0),
        results.figure(1, "CPU", "s"),
    ])
}

/// 1,000 hosts post 1,000 series each for five minutes, which are then merged. A sixth is in the WAL at the kill.
pub(super) fn million_series(race: &Race) -> Result<Vec<Figure>> {
    let fleet = Fleet::new(race, 1000 * race.scale, 1000)?;
    let results = race.run(PEERS, race.long_rounds(), |contender, _| {
        let mut tsdb = Tsdb::start(race, contender)?;
        let time_ms = last_minutes(6)?;
        let last_minute = time_ms.end - MINUTE_MS..time_ms.end;
        fleet.send_each(MINUTE_MS, &tsdb, &(time_ms.start..last_minute.start))?;
        tsdb.compact()?;
        fleet.send(&tsdb, &last_minute)?;
        if let Tsdb::Victoria(_) = tsdb {
            // VictoriaMetrics has no WAL, so its points are counted before the kill.
            fleet.check(&tsdb, &time_ms)?;
        }
        let measured = [peak_mb(tsdb.daemon())?, tsdb.kill_and_start()?];
        if let Tsdb::Howdah(..) = tsdb {
            fleet.check(&tsdb, &time_ms)?;
        }
        Ok(measured)
    })?;
    Ok(vec![
        results.figure(0, "peak resident memory with a million series", "MB").under(1000.0).ahead_by(1.0),
        results.figure(1, "ready after kill -9", "s").under(5.0),
    ])
}

/// Measures bytes for each point, by storing each recorded series once as four hours. At a larger scale the hours repeat.
pub(super) fn disk(race: &Race) -> Result<Vec<Figure>> {
    let tracks = recording::load(race.tools, race.binary)?;
    let [of_agent, of_sink] = [false, true].map(|strays| {
        race.run(PEERS, 2, |contender, _| bytes_per_point(&Tsdb::start(race, contender)?, &tracks, race.scale, strays))
    });
    let of_agent = of_agent?;
    let of_sink = of_sink?;
    Ok(vec![
        Figure::new("series", tracks.len() as f64, ""),
        of_agent.figure(0, "a raw point, compacted, with names and indexes", "B").ahead_by(1.0),
        of_agent.figure(1, "without the tables of names, and the peer's index", "B"),
        of_agent.figure(2, "with howdah's roll-ups too", "B"),
        of_sink.figure(0, "with times that stray by up to 3 ms, as a sink's do", "B").ahead_by(1.0),
        of_sink.figure(1, "without the tables of names, and the peer's index", "B"),
    ])
}

fn bytes_per_point(tsdb: &Tsdb, tracks: &[Track], repeats: usize, strays: bool) -> Result<[f64; 3]> {
    let count = repeats * tracks.iter().map(|track| track.samples.len()).sum::<usize>();
    let first_tick = (now_ms()? / HOUR_MS - 2) * HOUR_MS / TICK_MS - (repeats * SAMPLES) as u64;
    let mut connection = Connection::open(tsdb)?;
    let host = Fleet::host(0);
    for repeat in 0..repeats {
        for some in tracks.chunks(100) {
            let mut body = Body::new(tsdb);
            let first_tick = first_tick + (repeat * SAMPLES) as u64;
            some.iter().for_each(|track| body.add(track, &host, replay(track, first_tick, strays)));
            connection.begin_post(&body.finish()).and_then(|()| connection.end_post())?;
        }
    }
    tsdb.compact()?;
    ensure!(tsdb.count()? == count as u64, "points are missing");
    tracks.iter().step_by(10).try_for_each(|track| tsdb.check(track, &host, replay(track, first_tick, strays)))?;
    let sizes = match tsdb {
        Tsdb::Howdah(howdah, _) => {
            let len = |table: &str, kind| len_of(&howdah.path("data/archive/local/metrics").join(table), kind);
            let points = len("points", "merged")?;
            let names = len("metadata", "")? + len("hosts", "")?;
            [points + names, points, points + names + len("rollups", "rolled")?].map(|len| len as f64)
        }
        Tsdb::Victoria(victoria) => {
            let all = victoria.own_metric("vm_data_size_bytes")?;
            [all, victoria.own_metric(r#"vm_data_size_bytes{type="storage/"#)?, all]
        }
    };
    Ok(sizes.map(|len| len / count as f64))
}

fn replay(track: &Track, first_tick: u64, strays: bool) -> impl Iterator<Item = (u64, &str)> {
    track.samples.iter().map(move |sample| {
        let tick = first_tick + sample.tick as u64;
        let phase_ms = 137 * track.app.len() as u64;
        (tick * TICK_MS + phase_ms + if strays { jitter_ms(tick, 0, &track.app) } else { 0 }, &*sample.value)
    })
}

/// The total size of the Parquet files below `dir` whose names begin with `kind`.
/// Other files are left out, because those that a merge has replaced stay for some hours.
fn len_of(dir: &Path, kind: &str) -> Result<u64> {
    let mut len = 0;
    for entry in dir.read_dir()? {
        let (entry, is_meant) = (entry?, |name: &str| name.starts_with(kind) && name.contains(".parquet"));
        len += match entry.file_name().to_string_lossy() {
            name if name.starts_with('_') => 0,
            name if is_meant(&name) => entry.metadata()?.len(),
            _ if entry.file_type()?.is_dir() => len_of(&entry.path(), kind)?,
            _ => 0,
        };
    }
    Ok(len)
}

fn last_minutes(count: u64) -> Result<Range<u64>> {
    let end_ms = (now_ms()? / MINUTE_MS - 1) * MINUTE_MS;
    Ok(end_ms - count * MINUTE_MS..end_ms)
}
