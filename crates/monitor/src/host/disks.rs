//! Samples disk traffic. Sums cover physical disks only, since partitions, LVM and RAID repeat their traffic.

use std::collections::HashSet;

use super::sample::{Sample, rounded};

const SECTOR_LEN: u64 = 512;

// The columns of `/proc/diskstats`, counted from the one after the device's name.
const READS: usize = 0;
const READ_SECTORS: usize = 2;
const READ_MS: usize = 3;
const WRITES: usize = 4;
const WRITE_SECTORS: usize = 6;
const WRITE_MS: usize = 7;
const BUSY_MS: usize = 9;

/// The counters that AMS's monitor sends, each with its column and the factor that converts it to AMS's unit.
const COUNTERS: [(&str, usize, u64); 6] = [
    ("read_count", READS, 1),
    ("read_bytes", READ_SECTORS, SECTOR_LEN),
    ("read_time", READ_MS, 1),
    ("write_count", WRITES, 1),
    ("write_bytes", WRITE_SECTORS, SECTOR_LEN),
    ("write_time", WRITE_MS, 1),
];

/// One line of `/proc/diskstats`.
struct Device<'a> {
    name: &'a str,
    columns: Vec<u64>,
}

pub(super) fn traffic(sample: &mut Sample) -> Option<()> {
    let stats = sample.read("proc/diskstats");
    let devices: Vec<Device> = stats.lines().filter_map(Device::parse).collect();
    if devices.is_empty() {
        return None;
    }
    add_device_counters(sample, &devices);

    let disks: Vec<&Device> = devices.iter().filter(|device| device.is_physical(sample)).collect();
    if disks.is_empty() {
        return None;
    }
    for (counter, column, factor) in COUNTERS {
        sample.add_ams(counter, disks.iter().map(|disk| disk.columns[column] * factor).sum::<u64>() as f64);
    }
    add_busy_percent(sample, &disks);
    add_throughput(sample, &disks, "read", READ_SECTORS);
    add_throughput(sample, &disks, "write", WRITE_SECTORS);
    add_latency(sample, &disks, "read", READ_MS, READS);
    add_latency(sample, &disks, "write", WRITE_MS, WRITES);
    Some(())
}

/// Adds the counters of the devices that AMS's monitor reports.
///
/// It reports all of `/proc/partitions`, except for a device whose name plus digits is listed too. So it leaves out
/// `sda` where there is an `sda1`, but keeps `nvme0n1` beside `nvme0n1p1`.
fn add_device_counters(sample: &mut Sample, devices: &[Device]) {
    let partitions = sample.read("proc/partitions");
    let listed: HashSet<&str> = partitions.lines().skip(1).filter_map(|line| line.split_whitespace().nth(3)).collect();
    let parents: HashSet<&str> = listed
        .iter()
        .filter_map(|name| Some(name.trim_end_matches(char::is_numeric)).filter(|stem| stem != name))
        .collect();
    let reported: Vec<&Device> =
        devices.iter().filter(|device| listed.contains(device.name) && !parents.contains(device.name)).collect();
    sample.add_ams("disk_num", (!listed.is_empty()).then_some(reported.len() as f64));
    for device in reported {
        for (counter, column, factor) in COUNTERS {
            sample.add_ams(&format!("sdisk_{}_{counter}", device.name), (device.columns[column] * factor) as f64);
        }
    }
}

/// Adds the percentage of time in which each disk was busy, and the highest of these.
fn add_busy_percent(sample: &mut Sample, disks: &[&Device]) {
    let percentages = disks.iter().filter_map(|disk| {
        let busy_ms = sample.growth(format!("busy {}", disk.name), disk.columns[BUSY_MS]);
        // One percent of a second is 10 ms.
        let percent = sample.per_second(busy_ms.map(|ms| ms / 10.0)).filter(|percent| percent.is_finite())?.min(100.0);
        sample.add_own(&format!("sdisk_{}_busy_percent", disk.name), percent);
        Some(percent)
    });
    let highest = percentages.reduce(f64::max);
    sample.add_own("disk_busy_percent", highest);
}

/// Adds the bytes per second of all disks together.
fn add_throughput(sample: &mut Sample, disks: &[&Device], direction: &str, sectors_column: usize) {
    let sectors = sample.total_growth(direction, disks.iter().map(|disk| (disk.name, disk.columns[sectors_column])));
    let bytes = sectors.map(|sectors| sectors * SECTOR_LEN as f64);
    sample.add_ams(&format!("{direction}_bps"), sample.per_second(bytes));
}

/// Adds the mean milliseconds of an operation, for each disk and for all. Where there was no operation, the quotient
/// is not finite and the sampler drops it.
fn add_latency(sample: &mut Sample, disks: &[&Device], direction: &str, ms_column: usize, operations_column: usize) {
    let mut total_ms = 0.0;
    let mut total_operations = 0.0;
    for disk in disks {
        let growths = [ms_column, operations_column]
            .map(|column| sample.growth(format!("disk {column} {}", disk.name), disk.columns[column]));
        if let [Some(ms), Some(operations)] = growths {
            sample.add_own(&format!("sdisk_{}_{direction}_latency", disk.name), rounded(ms / operations, 2));
            total_ms += ms;
            total_operations += operations;
        }
    }
    sample.add_own(&format!("disk_{direction}_latency"), rounded(total_ms / total_operations, 2));
}

impl<'a> Device<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let name = words.nth(2)?;
        let columns: Vec<u64> = words.map_while(|word| word.parse().ok()).collect();
        (columns.len() > BUSY_MS).then_some(Self { name, columns })
    }

    /// Whether this is a whole disk. Each path to a multipath NVMe disk looks like one and repeats its traffic, but
    /// the kernel marks those as hidden.
    fn is_physical(&self, sample: &Sample) -> bool {
        let dir = format!("sys/block/{}", self.name.replace('/', "!"));
        sample.exists(&format!("{dir}/device")) && sample.read(&format!("{dir}/hidden")).trim() != "1"
    }
}
