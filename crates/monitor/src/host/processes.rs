//! Processes, and among them AMS's own monitor.

use super::Sample;

/// The script that the monitor's Python runs.
const MONITOR_SCRIPT: &str = "resource_monitoring/main.py";

/// Returns whether an AMS monitor runs. A process that ends meanwhile is not counted.
pub(super) fn count(sample: &mut Sample) -> bool {
    let Ok(entries) = sample.root.join("proc").read_dir() else { return false };
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let (mut total, mut running, mut has_monitor) = (0, 0, false);
    for id in names.filter(|name| name.bytes().all(|byte| byte.is_ascii_digit())) {
        // A command's name may hold anything, brackets too.
        let stat = sample.read(&format!("proc/{id}/stat"));
        let Some((id_and_command, rest)) = stat.rsplit_once(") ") else { continue };
        total += 1;
        running += u32::from(rest.starts_with('R'));
        has_monitor |=
            id_and_command.contains("python") && sample.read(&format!("proc/{id}/cmdline")).contains(MONITOR_SCRIPT);
    }
    sample.put_shared("proc_total", f64::from(total));
    sample.put_shared("proc_run", f64::from(running));
    has_monitor
}
