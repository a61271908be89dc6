//! Samples network traffic, per second. Bonds, bridges and VLANs are left out, since they repeat the traffic of
//! physical interfaces.

use super::sample::Sample;

/// The metrics that AMS's monitor sends too, each with its column in `/proc/net/dev`.
const AMS_COLUMNS: [(&str, usize); 4] = [("bytes_in", 0), ("pkts_in", 1), ("bytes_out", 8), ("pkts_out", 9)];
/// The metrics that only howdah sends, each with its column.
const OWN_COLUMNS: [(&str, usize); 4] =
    [("net_errors_in", 2), ("net_drops_in", 3), ("net_errors_out", 10), ("net_drops_out", 11)];

pub(super) fn traffic(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/net/dev");
    let interface = |line| {
        let (name, numbers) = str::rsplit_once(line, ':')?;
        let numbers: Vec<u64> = numbers.split_whitespace().map_while(|word| word.parse().ok()).collect();
        (numbers.len() >= 12 && name.trim() != "lo").then_some((name.trim(), numbers))
    };
    let mut interfaces: Vec<(&str, Vec<u64>)> = text.lines().filter_map(interface).collect();
    let has = |name: &str, entry: &str| sample.exists(&format!("sys/class/net/{name}/{entry}"));
    if interfaces.iter().any(|(name, _)| has(name, "device")) {
        // A cloud's accelerated interface stands behind another physical one, which counts its traffic too.
        interfaces.retain(|(name, _)| has(name, "device") && !has(name, "master/device"));
    } else {
        // A container has only virtual interfaces.
        interfaces.retain(|(name, _)| !has(name, "bridge") && !has(name, "bonding") && !name.contains('.'));
    }
    if interfaces.is_empty() {
        return None;
    }

    let rate = |sample: &mut Sample, name: &str, column: usize| {
        let counters = interfaces.iter().map(|(interface, numbers)| (interface, numbers[column]));
        let growth = sample.total_growth(name, counters);
        sample.per_second(growth)
    };
    for (name, column) in AMS_COLUMNS {
        let value = rate(sample, name, column);
        sample.add_ams(name, value);
    }
    for (name, column) in OWN_COLUMNS {
        let value = rate(sample, name, column);
        sample.add_own(name, value);
    }
    Some(())
}

/// Adds the rates of TCP segments. For each protocol, `/proc/net/snmp` has a line of names, and then one of values.
pub(super) fn tcp(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/net/snmp");
    let mut lines = text.lines().filter_map(|line| line.strip_prefix("Tcp:")).map(str::split_whitespace);
    let fields = lines.next()?;
    let values = lines.next()?;
    for (name, wanted) in [("tcp_retransmits", "RetransSegs"), ("tcp_segments_out", "OutSegs")] {
        let (_, value) = fields.clone().zip(values.clone()).find(|(field, _)| *field == wanted)?;
        let growth = sample.growth(name.into(), value.parse().ok()?);
        sample.add_own(name, sample.per_second(growth));
    }
    Some(())
}
