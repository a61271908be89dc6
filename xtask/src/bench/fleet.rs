//! The series of a whole cluster. Each host replays the one recording, from a different offset.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, anyhow, ensure};

use super::race::Race;
use super::recording::{self, SAMPLES, Track};
use super::tsdb::{Body, Connection, Tsdb};

pub(super) const TICK_MS: u64 = 10_000;
pub(super) const MINUTE_MS: u64 = 60_000;
pub(super) const HOUR_MS: u64 = 60 * MINUTE_MS;
pub(super) const DAY_MS: u64 = 24 * HOUR_MS;
const SENDERS: usize = 4;

/// Each host has a point of each track every ten seconds.
pub(super) struct Fleet {
    pub hosts: usize,
    pub tracks: Vec<Track>,
}

/// The jitter of a point's time. A sink stamps a daemon's metrics with the time at which its timer fires.
pub(super) fn jitter_ms(tick: u64, host: u64, app: &str) -> u64 {
    let mixed = ((tick << 24) + (host << 8) + app.len() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ (mixed >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 62
}

impl Fleet {
    /// The tracks are taken evenly from those that span the recording.
    pub fn new(race: &Race, hosts: usize, metrics: usize) -> Result<Self> {
        let mut all = recording::load(race.tools, race.binary)?;
        all.retain(|track| track.samples.len() > SAMPLES * 9 / 10);
        let len = all.len();
        let mut index = 0;
        ensure!(len >= metrics, "the recording has only {len} whole series");
        all.retain(|_| {
            index += 1;
            index * metrics / len > (index - 1) * metrics / len
        });
        Ok(Self { hosts, tracks: all })
    }

    pub fn host(number: usize) -> String {
        format!("node{number:05}.cluster.example.com")
    }

    pub fn count(&self, time_ms: &Range<u64>) -> u64 {
        (self.hosts * self.tracks.len()) as u64 * (time_ms.end - time_ms.start) / TICK_MS
    }

    /// One host's points of a track. No time is a multiple of ten seconds, because howdah and VictoriaMetrics put such
    /// a point into different steps.
    pub fn points<'a>(track: &'a Track, host: usize, time_ms: &Range<u64>) -> impl Iterator<Item = (u64, &'a str)> {
        let host = host as u64;
        (time_ms.start / TICK_MS..time_ms.end / TICK_MS).map(move |tick| {
            let sample = &track.samples[(tick + host * 37) as usize % track.samples.len()];
            (tick * TICK_MS + 1 + host * 97 % 8000 + jitter_ms(tick, host, &track.app), &*sample.value)
        })
    }

    /// One host's post of some of the tracks.
    pub fn body(tsdb: &Tsdb, tracks: &[Track], host: usize, time_ms: &Range<u64>) -> Vec<u8> {
        let mut body = Body::new(tsdb);
        let name = Self::host(host);
        tracks.iter().for_each(|track| body.add(track, &name, Self::points(track, host, time_ms)));
        body.finish()
    }

    /// Each host posts all its tracks at once.
    pub fn send(&self, tsdb: &Tsdb, time_ms: &Range<u64>) -> Result<()> {
        let next_host = AtomicUsize::new(0);
        let sender = || {
            let mut connection = Connection::open(tsdb)?;
            let hosts = std::iter::repeat_with(|| next_host.fetch_add(1, Ordering::Relaxed));
            for host in hosts.take_while(|host| *host < self.hosts) {
                connection.begin_post(&Self::body(tsdb, &self.tracks, host, time_ms))?;
                connection.end_post()?;
            }
            Ok(())
        };
        std::thread::scope(|threads| {
            let senders: Vec<_> = (0..SENDERS).map(|_| threads.spawn(sender)).collect();
            senders.into_iter().try_for_each(|sender| sender.join().map_err(|_| anyhow!("a sender panicked"))?)
        })
    }

    /// Sends and flushes `time_ms` in pieces.
    pub fn send_each(&self, piece_ms: u64, tsdb: &Tsdb, time_ms: &Range<u64>) -> Result<()> {
        for start_ms in time_ms.clone().step_by(piece_ms as usize) {
            self.send(tsdb, &(start_ms..time_ms.end.min(start_ms + piece_ms)))?;
            tsdb.flush()?;
        }
        Ok(())
    }

    /// Fails unless `tsdb` has as many points as were sent, and exactly the sent points for a sample of the series.
    pub fn check(&self, tsdb: &Tsdb, time_ms: &Range<u64>) -> Result<()> {
        let found = tsdb.count()?;
        let sent = self.count(time_ms);
        ensure!(found == sent, "{found} of {sent} points are there");
        for (number, track) in self.tracks.iter().enumerate().step_by(self.tracks.len().div_ceil(20)) {
            let host = number * 7 % self.hosts;
            tsdb.check(track, &Self::host(host), Self::points(track, host, time_ms))?;
        }
        Ok(())
    }
}
