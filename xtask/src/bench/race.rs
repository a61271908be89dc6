//! Running howdah and its peers in turns.

use std::path::Path;

use anyhow::Result;

use super::figure::{Figure, Peer};
use super::median;
use crate::Tools;

/// The settings of a benchmark that compares howdah with its peers.
#[derive(Clone, Copy)]
pub(super) struct Race<'a> {
    pub tools: &'a Tools,
    pub binary: &'a Path,
    /// How many times its usual size the work is.
    pub scale: usize,
    /// This is false when growth is measured, which is done for howdah alone.
    pub has_peers: bool,
}

/// `N` measurements for each contender and round. howdah is the first contender.
pub(super) struct Results<const N: usize> {
    peers: &'static [&'static str],
    rounds: Vec<Vec<[f64; N]>>,
}

impl Race<'_> {
    /// Calls `measure` with a contender's number and the round. Each round has the reverse order of the one before.
    pub fn run<const N: usize>(
        &self,
        peers: &'static [&'static str],
        rounds: usize,
        mut measure: impl FnMut(usize, usize) -> Result<[f64; N]>,
    ) -> Result<Results<N>> {
        let peers = if self.has_peers { peers } else { &[] };
        let mut results = Results { peers, rounds: vec![Vec::new(); 1 + peers.len()] };
        for round in 0..rounds {
            for place in 0..=peers.len() {
                let contender = if round % 2 == 0 { place } else { peers.len() - place };
                results.rounds[contender].push(measure(contender, round)?);
            }
        }
        Ok(results)
    }

    /// The number of rounds for work that takes minutes at ten times its size.
    pub fn long_rounds(&self) -> usize {
        if self.scale == 1 { 3 } else { 1 }
    }
}

impl<const N: usize> Results<N> {
    /// The medians of one of the measurements.
    pub fn figure(&self, column: usize, what: &'static str, unit: &'static str) -> Figure {
        let values = |contender: usize| self.rounds[contender].iter().map(move |round| round[column]);
        let peer = |(contender, name): (usize, &&'static str)| Peer {
            name,
            value: median(values(contender).collect()),
            ratios: values(contender).zip(values(0)).map(|(theirs, ours)| theirs / ours).collect(),
        };
        Figure {
            peers: (1..).zip(self.peers).map(peer).collect(),
            ..Figure::new(what, median(values(0).collect()), unit)
        }
    }
}
