//! Memory and swap, in KiB.

use super::{Sample, number};

pub(super) fn sizes(sample: &mut Sample) -> Option<()> {
    let text = sample.read("proc/meminfo");
    let kib = |label: &str| Some(number(&text, &format!("{label}:"))? as f64);
    let (total, buffers, cached) = (kib("MemTotal")?, kib("Buffers")?, kib("Cached")?);
    // Ambari's widgets take total less free for the usage.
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
        sample.put_shared(name, value);
    }
    sample.put_own("mem_available", kib("MemAvailable"));
    Some(())
}

/// Since boot.
pub(super) fn events(sample: &mut Sample) -> Option<()> {
    let (text, page_kib) = (sample.read("proc/vmstat"), rustix::param::page_size() as f64 / 1024.0);
    sample.put_own("oom_kills", number(&text, "oom_kill").map(|kills| kills as f64));
    sample.put_shared("swap_in", number(&text, "pswpin")? as f64 * page_kib);
    sample.put_shared("swap_out", number(&text, "pswpout")? as f64 * page_kib);
    Some(())
}
