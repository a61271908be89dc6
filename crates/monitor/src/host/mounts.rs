//! Space on local file systems, in GiB.

use std::collections::HashSet;

use super::{Sample, rounded};

const GIB: f64 = 1024.0 * 1024.0 * 1024.0;
/// Images that are always full.
const READ_ONLY_TYPES: [&str; 2] = ["squashfs", "iso9660"];

/// Types that need no device are left out, so that no network file system can hang the sample.
pub(super) fn space(sample: &mut Sample) -> Option<()> {
    let (types, mounts) = (sample.read("proc/filesystems"), sample.read("proc/mounts"));
    let local: HashSet<&str> = types.lines().filter(|line| !line.starts_with("nodev")).map(str::trim).collect();
    let (mut devices, mut sums) = (HashSet::new(), [0.0; 3]);
    for line in mounts.lines() {
        let [device, point, kind, ..] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        if !local.contains(kind) || READ_ONLY_TYPES.contains(&kind) || devices.contains(device) {
            continue;
        }
        let point = point.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\");
        let Ok(stats) = rustix::fs::statvfs(sample.root.join(point.trim_start_matches('/'))) else { continue };
        devices.insert(device);
        let blocks = [stats.f_blocks, stats.f_blocks.saturating_sub(stats.f_bfree), stats.f_bavail];
        let sizes = blocks.map(|blocks| blocks as f64 * stats.f_frsize as f64 / GIB);
        figures(sizes).into_iter().for_each(|(name, value)| sample.put_own(&format!("mount.{point}.{name}"), value));
        sums = std::array::from_fn(|index| sums[index] + sizes[index]);
    }
    devices.iter().next()?;
    figures(sums).into_iter().for_each(|(name, value)| sample.put_shared(&format!("disk_{name}"), value));
    Some(())
}

/// `free` is what a user who is not root may fill.
fn figures([total, used, free]: [f64; 3]) -> [(&'static str, f64); 4] {
    [
        ("total", rounded(total, 2)),
        ("used", rounded(used, 2)),
        ("free", rounded(free, 2)),
        ("percent", rounded(100.0 * used / total, 1)),
    ]
}
