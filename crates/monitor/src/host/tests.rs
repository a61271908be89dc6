//! Tests of the sampler on the files of an imagined machine. It has a partitioned NVMe disk, LVM over two more
//! disks, and a bond with a VLAN.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use series::Name;
use tempfile::TempDir;

use super::HostSampler;

const MEMINFO: &str = "MemTotal: 1000 kB\nMemFree: 100 kB\nMemAvailable: 400 kB\nBuffers: 50 kB\nCached: 300 kB\n\
    SwapCached: 9 kB\nSwapTotal: 80 kB\nSwapFree: 60 kB\nShmem: 7 kB\n";
/// The devices, each with the multiple of the basic traffic that it sees.
const DISKS: [(&str, u64); 8] = [
    ("nvme0n1", 1),
    ("nvme0c0n1", 1),
    ("nvme0n1p1", 1),
    ("sda", 2),
    ("sda1", 2),
    ("sdb", 4),
    ("dm-0", 6),
    ("loop0", 9),
];
const INTERFACES: [(&str, u64); 6] =
    [("lo", 9), ("eth0", 1), ("eth1", 2), ("bond0", 3), ("bond0.7", 3), ("docker0", 9)];

struct Machine {
    dir: TempDir,
    sampler: HostSampler,
    now: Instant,
    ticks: u64,
}

impl Machine {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let sampler = HostSampler::without_baseline(dir.path().to_owned());
        let machine = Self { dir, sampler, now: Instant::now(), ticks: 0 };
        for device in ["block/nvme0n1", "block/nvme0c0n1", "block/sda", "block/sdb", "class/net/eth0", "class/net/eth1"]
        {
            machine.write(&format!("sys/{device}/device"), "");
        }
        for (path, text) in [
            ("sys/block/nvme0c0n1/hidden", "1\n"),
            ("proc/meminfo", MEMINFO),
            ("proc/loadavg", "0.10 1.25 12.34 1/200 999\n"),
            ("proc/vmstat", "pswpin 0\npswpout 0\noom_kill 2\n"),
            ("proc/filesystems", "nodev\ttmpfs\nnodev\tnfs4\n\txfs\n\tsquashfs\n"),
            (
                "proc/mounts",
                "/dev/a / xfs rw 0 0\n/dev/a /again xfs rw 0 0\n/dev/b /my\\040data xfs rw 0 0\n/dev/c /gone xfs rw 0 0\nnas:/ /again nfs4 rw 0 0\n",
            ),
            ("again/file", ""),
            ("my data/file", ""),
            ("proc/1/stat", "1 (odd) R (name) S 0"),
            ("proc/2/stat", "2 (python3) R 0"),
            ("proc/3/ended", ""),
        ] {
            machine.write(path, text);
        }
        machine
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.dir.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Lets 10 s pass, with steady traffic on all devices but `without`.
    fn sample(&mut self, without: &[&str]) -> BTreeMap<Name, f64> {
        self.now += Duration::from_secs(10);
        self.ticks += 1;
        let present = |all: &[(&'static str, u64)]| {
            all.iter()
                .filter(|(name, _)| !without.contains(name))
                .map(|(name, share)| (*name, share * self.ticks))
                .collect::<Vec<_>>()
        };
        let lines = |all, line: fn(&str, u64) -> String| {
            present(all).iter().map(|(name, n)| line(name, *n) + "\n").collect::<String>()
        };
        self.write(
            "proc/diskstats",
            &lines(&DISKS, |name, n| {
                format!("8 0 {name} {} 0 {} {} 0 0 {} 0 0 {} 0", 10 * n, 20 * n, 25 * n, 40 * n, 1000 * n)
            }),
        );
        self.write(
            "proc/partitions",
            &format!(
                "major minor #blocks name\n\n{}",
                lines(&DISKS, |name, _| format!("8 0 99 {name}")).replace("8 0 99 nvme0c0n1\n", "")
            ),
        );
        self.write(
            "proc/net/dev",
            &lines(&INTERFACES, |name, n| {
                format!("{name:>6}:{} {} 0 {} 0 0 0 0 {} {} 0 0 0 0 0 0", 1000 * n, 10 * n, n, 2000 * n, 20 * n)
            }),
        );
        let n = self.ticks;
        let ticks = format!(
            "{} {} {} {} {} {} {} {} {} 0",
            100 * n,
            3 * n,
            30 * n,
            155 * n,
            100 - n,
            3 * n,
            6 * n,
            3 * n,
            50 * n
        );
        self.write("proc/stat", &format!("cpu  {ticks}\ncpu0 {ticks}\ncpu1 {ticks}\nbtime 1700000000\n"));
        self.write("proc/net/snmp", &format!("Tcp: MaxConn OutSegs RetransSegs\nTcp: -1 {} {}\n", 1000 * n, 5 * n));
        for resource in ["cpu", "memory", "io"] {
            self.write(
                &format!("proc/pressure/{resource}"),
                &format!("some avg10=0.00 total={}\nfull avg10=0.00 total={}\n", 2_000_000 * n, 50_000 * n),
            );
        }
        self.sampler.sample_at(self.now).into_iter().collect()
    }
}

/// Compares metrics with `expected`, which reads like `name=1.5 absent=-`.
#[track_caller]
fn check(sample: &BTreeMap<Name, f64>, expected: &str) {
    let names = expected.split_whitespace().filter_map(|pair| pair.split('=').next());
    let found = names.map(|name| format!("{name}={}", sample.get(name).map_or("-".into(), f64::to_string)));
    assert_eq!(found.collect::<Vec<_>>(), expected.split_whitespace().collect::<Vec<_>>());
}

#[test]
fn metrics_follow_the_monitors_formulas_and_nothing_is_counted_twice() {
    let mut machine = Machine::new();
    check(&machine.sample(&[]), "cpu_user=- bytes_in=- read_bps=- tcp_retransmits=- read_count=70 cpu_num=2");
    let sample = machine.sample(&[]);
    check(
        &sample,
        "cpu_user=33.3 cpu_nice=1 cpu_system=10 cpu_idle=51.7 cpu_wio=0 cpu_intr=1 cpu_sintr=2 cpu_steal=1 cpu_num=2
         boottime=1700000000 load_one=0.1 load_five=1.25 load_fifteen=12.34 proc_total=2 proc_run=1
         mem_total=1000 mem_free=450 mem_used=550 mem_buffered=50 mem_cached=300 mem_shared=7 mem_available=400
         swap_total=80 swap_free=60 swap_used=20 swap_in=0 swap_out=0 oom_kills=2
         bytes_in=300 pkts_in=3 bytes_out=600 pkts_out=6 net_drops_in=0.3 net_drops_out=0 tcp_retransmits=0.5
         read_count=140 read_bytes=143360 read_time=350 write_count=0 write_bytes=286720 write_time=0
         read_bps=7168 write_bps=14336 disk_num=6 sdisk_sda_read_count=- sdisk_sda1_read_count=40 sdisk_sdb_read_count=80
         sdisk_dm-0_read_time=300 sdisk_nvme0n1_read_count=20 sdisk_nvme0n1p1_write_bytes=40960
         disk_read_latency=2.5 disk_write_latency=- sdisk_sda_read_latency=2.5 sdisk_sda_busy_percent=20 disk_busy_percent=40
         pressure_cpu_some=20 pressure_io_full=0.5 mount./again.total=- mount./gone.total=-",
    );
    let one = sample["mount./my data.total"];
    let all = sample["disk_total"];
    assert!(one > 0.0 && (all - 2.0 * one).abs() < 0.02, "{one} {all}");
    assert!((sample["disk_percent"] - 100.0 * sample["disk_used"] / all).abs() < 0.1);
}

#[test]
fn what_vanishes_or_appears_costs_only_its_own_metrics() {
    let mut machine = Machine::new();
    machine.sample(&[]);
    machine.write("proc/meminfo", "");
    check(
        &machine.sample(&["sdb", "eth1"]),
        "read_bps=3072 bytes_in=100 sdisk_sdb_read_count=- mem_total=- load_one=0.1",
    );
    check(&machine.sample(&[]), "read_bps=3072 bytes_in=100 sdisk_sdb_read_count=120");
    check(
        &machine.sample(&DISKS.map(|(name, _)| name)),
        "read_bps=- read_count=- disk_num=- bytes_in=300 cpu_user=33.3",
    );
}

#[test]
fn the_metrics_of_a_running_ams_monitor_are_left_to_it() {
    let mut machine = Machine::new();
    let all = [machine.sample(&[]), machine.sample(&[])][1].len();
    machine.write("proc/2/cmdline", "/usr/bin/python3\0/usr/lib/site-packages/resource_monitoring/main.py\0start");
    let sample = machine.sample(&[]);
    check(&sample, "cpu_user=- sdisk_sdb_read_count=- disk_total=- oom_kills=2 disk_busy_percent=40");
    assert_eq!(all - sample.len(), 43 + 6 * 6);
    machine.write("proc/2/stat", "");
    check(&machine.sample(&[]), "cpu_user=33.3");
}
