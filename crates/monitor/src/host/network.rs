//! Network traffic, for each second. Bonds, bridges and VLANs repeat that of physical interfaces, and are left out.

use super::Sample;

/// Each with its place among the numbers of a line of `/proc/net/dev`.
const SHARED: [(&str, usize); 4] = [("bytes_in", 0), ("pkts_in", 1), ("bytes_out", 8), ("pkts_out", 9)];
const OWN: [(&str, usize); 4] =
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
        // A container has only virtual ones.
        interfaces.retain(|(name, _)| !has(name, "bridge") && !has(name, "bonding") && !name.contains('.'));
    }
    interfaces.first()?;

    let mut rate = |(name, place): (&'static str, usize)| {
        let growth =
            sample.total_growth(name, interfaces.iter().map(|(interface, numbers)| (interface, numbers[place])));
        (name, sample.per_second(growth))
    };
    let (shared, own) = (SHARED.map(&mut rate), OWN.map(&mut rate));
    shared.into_iter().for_each(|(name, rate)| sample.put_shared(name, rate));
    own.into_iter().for_each(|(name, rate)| sample.put_own(name, rate));
    Some(())
}

/// `/proc/net/snmp` has a line of names, and then one of values.
pub(super) fn tcp(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/net/snmp");
    let mut lines = text.lines().filter_map(|line| line.strip_prefix("Tcp:")).map(str::split_whitespace);
    let (fields, values) = (lines.next()?, lines.next()?);
    for (name, wanted) in [("tcp_retransmits", "RetransSegs"), ("tcp_segments_out", "OutSegs")] {
        let (_, value) = fields.clone().zip(values.clone()).find(|(field, _)| *field == wanted)?;
        let growth = sample.growth(name.into(), value.parse().ok()?);
        sample.put_own(name, sample.per_second(growth));
    }
    Some(())
}
