//! What a benchmark reports. For every figure, less is better.

use std::fmt;

use anyhow::Result;

use super::{median, peak_mb};
use crate::Daemon;

/// A measurement of howdah, and what it should reach.
pub(super) struct Figure {
    pub what: &'static str,
    pub unit: &'static str,
    pub value: f64,
    /// The bound that it should stay under.
    pub target: Option<f64>,
    pub peers: Vec<Peer>,
    /// Each peer's figure should be at least this many times as large.
    pub lead: Option<f64>,
}

/// The same measurement of another program.
pub(super) struct Peer {
    pub name: &'static str,
    pub value: f64,
    /// The peer's figure divided by howdah's, for each round.
    pub ratios: Vec<f64>,
}

impl Figure {
    pub fn new(what: &'static str, value: f64, unit: &'static str) -> Self {
        Self { what, unit, value, target: None, peers: Vec::new(), lead: None }
    }

    pub fn peak_memory(daemon: &Daemon) -> Result<Self> {
        Ok(Self::new("peak resident memory", peak_mb(daemon)?, "MB"))
    }

    pub fn under(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn ahead_by(self, lead: f64) -> Self {
        Self { lead: Some(lead), ..self }
    }

    pub fn is_missed(&self) -> bool {
        self.target.is_some_and(|target| self.value >= target) || self.peers.iter().any(|peer| self.trails(peer))
    }

    fn trails(&self, peer: &Peer) -> bool {
        self.lead.is_some_and(|lead| median(peer.ratios.clone()) < lead)
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { what, unit, value, .. } = self;
        let verdict = |is_missed| if is_missed { "MISSES" } else { "meets" };
        write!(f, "  {what:<60}{value:>10.3} {unit:<4}")?;
        if let Some(target) = self.target {
            write!(f, "{} the target of {target}", verdict(*value >= target))?;
        }
        for peer @ Peer { name, value, ratios } in &self.peers {
            let [least, most] = [f64::min, f64::max].map(|pick| ratios.iter().copied().fold(f64::NAN, pick));
            write!(f, "\n    {name:<58}{value:>10.3} {unit:<4}")?;
            write!(f, "{:.2} times ({least:.2} to {most:.2})", median(ratios.clone()))?;
            if let Some(lead) = self.lead {
                write!(f, ", {} the target of {lead}", verdict(self.trails(peer)))?;
            }
        }
        Ok(())
    }
}
