//! Disk traffic. Sums cover physical disks only, since partitions, LVM and RAID repeat their traffic.

use std::collections::HashSet;

use super::{Sample, rounded};

const SECTOR_LEN: u64 = 512;
/// Each with its place among the numbers of a line of `/proc/diskstats`, and its unit.
const COUNTERS: [(&str, usize, u64); 6] = [
    ("read_count", 0, 1),
    ("read_bytes", 2, SECTOR_LEN),
    ("read_time", 3, 1),
    ("write_count", 4, 1),
    ("write_bytes", 6, SECTOR_LEN),
    ("write_time", 7, 1),
];
const BUSY_MS: usize = 9;

struct Device<'a> {
    name: &'a str,
    numbers: Vec<u64>,
}

pub(super) fn traffic(sample: &mut Sample) -> Option<()> {
    let (stats, partitions) = (sample.read("proc/diskstats"), sample.read("proc/partitions"));
    let devices: Vec<Device> = stats.lines().filter_map(Device::parse).collect();
    devices.first()?;

    // AMS's choice: partitions, and other devices unless they have partitions whose names go on with a digit.
    let listed: HashSet<&str> = partitions.lines().skip(1).filter_map(|line| line.split_whitespace().nth(3)).collect();
    let parents: HashSet<&str> = listed
        .iter()
        .filter_map(|name| Some(name.trim_end_matches(char::is_numeric)).filter(|stem| stem != name))
        .collect();
    let named: Vec<&Device> =
        devices.iter().filter(|device| listed.contains(device.name) && !parents.contains(device.name)).collect();
    sample.put_shared("disk_num", (!listed.is_empty()).then_some(named.len() as f64));
    for (device, (counter, place, unit)) in named.iter().flat_map(|device| COUNTERS.map(|counter| (device, counter))) {
        sample.put_shared(&format!("sdisk_{}_{counter}", device.name), (device.numbers[place] * unit) as f64);
    }

    let disks: Vec<&Device> = devices.iter().filter(|device| device.is_physical(sample)).collect();
    disks.first()?;
    for (counter, place, unit) in COUNTERS {
        sample.put_shared(counter, disks.iter().map(|disk| disk.numbers[place] * unit).sum::<u64>() as f64);
    }
    let busiest = disks.iter().filter_map(|disk| {
        let percent = sample.growth(format!("busy {}", disk.name), disk.numbers[BUSY_MS]).map(|ms| ms / 10.0);
        let percent = sample.per_second(percent).filter(|percent| percent.is_finite())?.min(100.0);
        sample.put_own(&format!("sdisk_{}_busy_percent", disk.name), percent);
        Some(percent)
    });
    let busiest = busiest.reduce(f64::max);
    sample.put_own("disk_busy_percent", busiest);

    for (direction, [count, bytes, time]) in [("read", [0, 2, 3]), ("write", [4, 6, 7])] {
        let sectors = sample.total_growth(direction, disks.iter().map(|disk| (disk.name, disk.numbers[bytes])));
        sample.put_shared(
            &format!("{direction}_bps"),
            sample.per_second(sectors.map(|sectors| sectors * SECTOR_LEN as f64)),
        );
        // With no operations there is no latency, and the quotient is dropped.
        let (mut all_ms, mut all_operations) = (0.0, 0.0);
        for disk in &disks {
            let grown =
                [time, count].map(|place| sample.growth(format!("disk {place} {}", disk.name), disk.numbers[place]));
            if let [Some(ms), Some(operations)] = grown {
                sample.put_own(&format!("sdisk_{}_{direction}_latency", disk.name), rounded(ms / operations, 2));
                (all_ms, all_operations) = (all_ms + ms, all_operations + operations);
            }
        }
        sample.put_own(&format!("disk_{direction}_latency"), rounded(all_ms / all_operations, 2));
    }
    Some(())
}

impl<'a> Device<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let name = words.nth(2)?;
        let numbers: Vec<u64> = words.map_while(|word| word.parse().ok()).collect();
        (numbers.len() > BUSY_MS).then_some(Self { name, numbers })
    }

    /// The paths to a multipath NVMe disk are hidden, and repeat its traffic.
    fn is_physical(&self, sample: &Sample) -> bool {
        let dir = format!("sys/block/{}", self.name.replace('/', "!"));
        sample.exists(&format!("{dir}/device")) && sample.read(&format!("{dir}/hidden")).trim() != "1"
    }
}
