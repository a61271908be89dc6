//! Lays out the service's plots as a timeline, followed by the notes that help to read it.

use std::ops::Range;

use series::Step;
use service::metrics::{HostLoad, Plots};

use super::address::Address;
use super::chart::Chart;
use super::page::Block;
use super::timeline::{Band, Timeline};

/// A timeline that has only charts.
pub fn plots_timeline(address: &Address, time_ms: Range<i64>, plots: Plots) -> Vec<Block> {
    let Plots { plots, step, why_empty } = plots;
    let charts = plots.into_iter().map(|plot| Chart::new(plot, &time_ms, &why_empty, &|_| None)).collect();
    let mut blocks = vec![Block::Timeline(Box::new(Timeline::new(address, time_ms, Vec::new(), charts)))];
    blocks.extend(step_note(step));
    blocks
}

/// A timeline with `bands` of work above the load of the hosts. Each host's line links to that host's page.
pub fn load_timeline(
    address: &Address,
    time_ms: Range<i64>,
    bands: Vec<Band>,
    cluster: &str,
    load: &HostLoad,
) -> Vec<Block> {
    let Plots { plots, step, why_empty } = load.plots();
    let link = |host: &str| host_address(cluster, load, host, &time_ms);
    let charts = plots.into_iter().map(|plot| Chart::new(plot, &time_ms, &why_empty, &link)).collect();
    let mut blocks = vec![Block::Timeline(Box::new(Timeline::new(address, time_ms, bands, charts)))];
    blocks.extend(load.notes.iter().cloned().map(Block::Note));
    blocks.extend(step_note(step));
    blocks
}

/// The page of the host that a log calls `logged_name`, or `None` if no agent has reported for it.
pub fn host_address(cluster: &str, load: &HostLoad, logged_name: &str, time_ms: &Range<i64>) -> Option<Address> {
    Some(Address::cluster(cluster).join(["hosts", load.recorded_names.get(logged_name)?]).zoomed(time_ms))
}

fn step_note(step: Step) -> Option<Block> {
    let length = match step {
        Step::Raw => return None,
        Step::Slice => "30 s",
        Step::Minute | Step::FiveMinutes => "5 minutes",
        Step::Hour => "an hour",
        Step::Day => "a day",
    };
    Some(Block::Note(format!("Each point covers {length} from its time on.")))
}
