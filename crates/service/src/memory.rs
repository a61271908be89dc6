//! Finds out how much memory this process may use, from the machine and from its cgroups.

use std::path::Path;

use store::MemoryLimits;

/// The memory that is assumed on a system that reports none.
const ASSUMED_MEMORY: u64 = 4 << 30;

/// The smallest of the machine's memory and the limits of this process's cgroup and its ancestors, in bytes.
pub fn available_memory() -> u64 {
    memory_limit_below(Path::new("/")).unwrap_or(ASSUMED_MEMORY)
}

/// The limits for a command that opens a store without being a server: all available memory, and a WAL of any size.
pub fn command_memory_limits() -> MemoryLimits {
    MemoryLimits::new(available_memory() as usize, u64::MAX)
}

fn memory_limit_below(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let meminfo = read(Path::new("proc/meminfo"));
    let machine_kib = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:")?.split_whitespace().next());
    let mut limits = Vec::from_iter(machine_kib.and_then(|kib| kib.parse::<u64>().ok()).map(|kib| kib * 1024));
    for line in read(Path::new("proc/self/cgroup")).lines() {
        // A line is `id:controllers:path`. Version 2 of cgroups names no controller.
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for ancestor in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit = read(&Path::new(mount).join(ancestor).join(file));
            limits.extend(limit.trim().parse::<u64>().ok());
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use archive::disk::{Existing, publish_bytes};

    use super::*;

    #[test]
    fn the_least_limit_on_the_way_up_counts_in_both_versions() -> std::io::Result<()> {
        let root = tempfile::tempdir()?;
        assert_eq!(memory_limit_below(root.path()), None);
        for (file, text, expected) in [
            ("proc/meminfo", "MemTotal:       8 kB\nMemFree: 1 kB\n", 8192),
            ("proc/self/cgroup", "4:memory:/a/b\n1:cpu:/c\n0::/slice/unit\n", 8192),
            ("sys/fs/cgroup/slice/unit/memory.max", "max\n", 8192),
            ("sys/fs/cgroup/slice/memory.max", "5000\n", 5000),
            ("sys/fs/cgroup/memory/c/memory.limit_in_bytes", "1\n", 5000),
            ("sys/fs/cgroup/memory/a/b/memory.limit_in_bytes", "4000\n", 4000),
            // A container sees its own group at the root.
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n", 3000),
        ] {
            publish_bytes(&root.path().join(file), text.as_bytes(), Existing::Replace)?;
            assert_eq!(memory_limit_below(root.path()), Some(expected), "{file}");
        }
        Ok(())
    }
}
