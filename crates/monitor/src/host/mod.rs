//! Reads a Linux host's metrics from `/proc` and `/sys`, with the names and units that AMS's monitor gives them.
//!
//! `sampler.rs` starts a `Sample`, and has each of the other files add the metrics of one subject to it.

mod cpu;
mod disks;
mod memory;
mod mounts;
mod network;
mod processes;
mod sample;
mod sampler;

#[cfg(test)]
mod tests;

pub(crate) use sampler::HostSampler;
