//! Samples the space on local file systems, in GiB.

use std::collections::HashSet;

use super::sample::{Sample, rounded};

const GIB: f64 = 1024.0 * 1024.0 * 1024.0;
/// These file systems are images, which are always full.
const READ_ONLY_TYPES: [&str; 2] = ["squashfs", "iso9660"];

/// Adds the space of each mounted device, and of all together.
///
/// File systems that need no device are left out, so that a network file system cannot hang the sample.
pub(super) fn space(sample: &mut Sample) -> Option<()> {
    let types = sample.read("proc/filesystems");
    let mounts = sample.read("proc/mounts");
    let local: HashSet<&str> = types.lines().filter(|line| !line.starts_with("nodev")).map(str::trim).collect();
    let mut devices = HashSet::new();
    let mut sums = [0.0; 3];
    for line in mounts.lines() {
        let [device, point, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        if !local.contains(kind) || READ_ONLY_TYPES.contains(&kind) || devices.contains(device) {
            continue;
        }
        // The kernel writes white space and backslashes in a mount point as octal escapes.
        let point = point.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\");
        let Ok(stats) = rustix::fs::statvfs(sample.root.join(point.trim_start_matches('/'))) else { continue };
        devices.insert(device);
        let blocks = [stats.f_blocks, stats.f_blocks.saturating_sub(stats.f_bfree), stats.f_bavail];
        let sizes = blocks.map(|blocks| blocks as f64 * stats.f_frsize as f64 / GIB);
        for (name, value) in space_metrics(sizes) {
            sample.add_own(&format!("mount.{point}.{name}"), value);
        }
        sums = std::array::from_fn(|index| sums[index] + sizes[index]);
    }
    if devices.is_empty() {
        return None;
    }
    for (name, value) in space_metrics(sums) {
        sample.add_ams(&format!("disk_{name}"), value);
    }
    Some(())
}

/// Names the sizes of a file system. `free` leaves out the blocks that are reserved for root.
fn space_metrics([total, used, free]: [f64; 3]) -> [(&'static str, f64); 4] {
    [
        ("total", rounded(total, 2)),
        ("used", rounded(used, 2)),
        ("free", rounded(free, 2)),
        ("percent", rounded(100.0 * used / total, 1)),
    ]
}
