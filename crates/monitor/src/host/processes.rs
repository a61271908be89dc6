//! Counts processes, and looks for AMS's own monitor among them.

use super::sample::Sample;

/// AMS's monitor is a Python process that runs this script.
const MONITOR_SCRIPT: &str = "resource_monitoring/main.py";

/// Adds the numbers of processes, and returns whether one of them is AMS's monitor. A process that ends during the
/// scan is not counted.
pub(super) fn scan(sample: &mut Sample) -> bool {
    let Ok(entries) = sample.root.join("proc").read_dir() else { return false };
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut total = 0;
    let mut running = 0;
    let mut has_monitor = false;
    for id in names.filter(|name| name.bytes().all(|byte| byte.is_ascii_digit())) {
        // The file reads `ID (COMMAND) STATE ...`. The command may itself contain brackets, so the last one counts.
        let stat = sample.read(&format!("proc/{id}/stat"));
        let Some((id_and_command, rest)) = stat.rsplit_once(") ") else { continue };
        total += 1;
        running += u32::from(rest.starts_with('R'));
        has_monitor |=
            id_and_command.contains("python") && sample.read(&format!("proc/{id}/cmdline")).contains(MONITOR_SCRIPT);
    }
    sample.add_ams("proc_total", f64::from(total));
    sample.add_ams("proc_run", f64::from(running));
    has_monitor
}
