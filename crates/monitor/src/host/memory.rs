//! Samples memory and swap, in KiB.

use super::sample::{Sample, number};

pub(super) fn sizes(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/meminfo");
    let kib = |label: &str| Some(number(&text, &format!("{label}:"))? as f64);
    let total = kib("MemTotal")?;
    let buffers = kib("Buffers")?;
    let cached = kib("Cached")?;
    // Ambari's widgets show the total minus the free memory as the usage, so the caches must count as free.
    let free = kib("MemFree")? + buffers + cached;
    for (name, value) in [
        ("mem_total", Some(total)),
        ("mem_free", Some(free)),
        ("mem_used", Some((total - free).max(0.0))),
        ("mem_buffered", Some(buffers)),
        ("mem_cached", Some(cached)),
        ("mem_shared", kib("Shmem")),
        ("swap_total", kib("SwapTotal")),
        ("swap_free", kib("SwapFree")),
        ("swap_used", kib("SwapTotal").zip(kib("SwapFree")).map(|(total, free)| total - free)),
    ] {
        sample.add_ams(name, value);
    }
    sample.add_own("mem_available", kib("MemAvailable"));
    Some(())
}

/// Adds the processes killed for lack of memory and the KiB swapped in and out, all counted since boot.
pub(super) fn events(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/vmstat");
    let page_kib = rustix::param::page_size() as f64 / 1024.0;
    sample.add_own("oom_kills", number(&text, "oom_kill").map(|kills| kills as f64));
    sample.add_ams("swap_in", number(&text, "pswpin")? as f64 * page_kib);
    sample.add_ams("swap_out", number(&text, "pswpout")? as f64 * page_kib);
    Some(())
}
