//! CPU, memory and load from Linux's `/proc`, under the names and in the units of AMS's monitor.

use std::path::PathBuf;

use procfs::{ExplicitSystemInfo, FromRead, FromReadSI, KernelStats, LoadAverage, Meminfo};

use crate::Sampler;

const CPU_NAMES: [&str; 8] =
    ["cpu_user", "cpu_nice", "cpu_system", "cpu_idle", "cpu_wio", "cpu_intr", "cpu_sintr", "cpu_steal"];
/// The parser asks for these, but only ratios of ticks are used.
const SYSTEM: ExplicitSystemInfo =
    ExplicitSystemInfo { boot_time_secs: 0, ticks_per_second: 100, page_size: 4096, is_little_endian: true };

type Figures = Vec<(&'static str, f64)>;

/// Samples the machine whose `/proc` it is given.
pub struct HostSampler {
    proc: PathBuf,
    /// In the order of [`CPU_NAMES`].
    last_ticks: Option<[u64; 8]>,
}

impl HostSampler {
    /// CPU shares are measured from this moment.
    pub fn new(proc: PathBuf) -> Self {
        let mut sampler = Self { proc, last_ticks: None };
        sampler.cpu();
        sampler
    }

    fn cpu(&mut self) -> Option<Figures> {
        let stats = KernelStats::from_file(self.proc.join("stat"), &SYSTEM).ok()?;
        let mut figures = vec![("cpu_num", stats.cpu_time.len() as f64), ("boottime", stats.btime as f64)];
        // Guest time is left out, since it is part of user time already.
        let cpu = stats.total;
        let [iowait, irq, softirq, steal] =
            [cpu.iowait, cpu.irq, cpu.softirq, cpu.steal].map(Option::unwrap_or_default);
        let ticks = [cpu.user, cpu.nice, cpu.system, cpu.idle, iowait, irq, softirq, steal];
        if let Some(last) = self.last_ticks.replace(ticks) {
            // The kernel's iowait can step back.
            let spent: [u64; 8] = std::array::from_fn(|index| ticks[index].saturating_sub(last[index]));
            let total: u64 = spent.iter().sum();
            let percent = |ticks: u64| (ticks as f64 * 1000.0 / total as f64).round() / 10.0;
            figures.extend(CPU_NAMES.into_iter().zip(spent.map(percent)).filter(|_| total > 0));
        }
        Some(figures)
    }

    fn memory(&self) -> Option<Figures> {
        let memory = Meminfo::from_file(self.proc.join("meminfo")).ok()?;
        let reclaimable = memory.mem_free + memory.buffers + memory.cached;
        let bytes = [
            ("mem_total", memory.mem_total),
            ("mem_free", reclaimable),
            ("mem_used", memory.mem_total.saturating_sub(reclaimable)),
            ("mem_buffered", memory.buffers),
            ("mem_cached", memory.cached),
            ("mem_shared", memory.shmem.unwrap_or_default()),
            ("swap_total", memory.swap_total),
            ("swap_free", memory.swap_free),
            ("swap_used", memory.swap_total.saturating_sub(memory.swap_free)),
        ];
        Some(bytes.map(|(name, bytes)| (name, (bytes / 1024) as f64)).into())
    }

    fn load(&self) -> Option<Figures> {
        let load = LoadAverage::from_file(self.proc.join("loadavg")).ok()?;
        let averages = [("load_one", load.one), ("load_five", load.five), ("load_fifteen", load.fifteen)];
        Some(averages.map(|(name, load)| (name, (f64::from(load) * 100.0).round() / 100.0)).into())
    }
}

impl Sampler for HostSampler {
    /// A file that cannot be read costs only its own figures.
    fn sample(&mut self) -> Figures {
        [self.cpu(), self.memory(), self.load()].into_iter().flatten().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    const MEMINFO: &str = "MemTotal: 1000 kB\nMemFree: 100 kB\nBuffers: 50 kB\nCached: 300 kB\nSwapCached: 0 kB\n\
        Active: 0 kB\nInactive: 0 kB\nSwapTotal: 80 kB\nSwapFree: 60 kB\nDirty: 0 kB\nWriteback: 0 kB\nMapped: 0 kB\n\
        Shmem: 7 kB\nSlab: 0 kB\nCommitted_AS: 0 kB\nVmallocTotal: 0 kB\nVmallocUsed: 0 kB\nVmallocChunk: 0 kB\n";

    fn stat(ticks: &str) -> String {
        format!("cpu  {ticks}\ncpu0 {ticks}\ncpu1 {ticks}\nctxt 1\nbtime 1700000000\nprocesses 1\n")
    }

    fn text(figures: Figures) -> String {
        let sorted: BTreeMap<_, _> = figures.into_iter().collect();
        sorted.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn figures_follow_the_monitors_formulas() {
        let proc = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(proc.path().join(name), text).unwrap();
        write("stat", &stat("100 0 100 100 100 0 0 0 50 0"));
        let mut sampler = HostSampler::new(proc.path().to_owned());
        write("stat", &stat("200 3 130 255 99 3 6 3 99 0"));
        write("meminfo", MEMINFO);
        write("loadavg", "0.10 1.25 12.34 1/200 999\n");
        assert_eq!(
            text(sampler.sample()),
            "boottime=1700000000 cpu_idle=51.7 cpu_intr=1 cpu_nice=1 cpu_num=2 cpu_sintr=2 cpu_steal=1 cpu_system=10 \
             cpu_user=33.3 cpu_wio=0 load_fifteen=12.34 load_five=1.25 load_one=0.1 mem_buffered=50 mem_cached=300 \
             mem_free=450 mem_shared=7 mem_total=1000 mem_used=550 swap_free=60 swap_total=80 swap_used=20"
        );

        // No tick has passed, and one file is unreadable: gaps, and never zeros.
        write("meminfo", "");
        assert_eq!(
            text(sampler.sample()),
            "boottime=1700000000 cpu_num=2 load_fifteen=12.34 load_five=1.25 load_one=0.1"
        );
    }
}
