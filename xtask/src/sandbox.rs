//! A network and mounts that only one thread and its children see, and cgroups for processes. All of it needs root.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Tools, is_root, run, wait_for};

const CGROUPS: &str = "/sys/fs/cgroup";

/// Proof that this thread has its own network and mounts. No other host can be reached from that network.
pub struct Sandbox(());

/// A cgroup below that of this process. It is removed when the value is dropped.
pub struct Cgroup {
    dirs: Vec<PathBuf>,
}

impl Sandbox {
    /// Moves this thread into new namespaces, which last until the thread and all that it has started end.
    pub fn enter() -> Result<Self> {
        ensure!(is_root(), "this test makes namespaces of its own, so it needs root");
        Tools::require("ip", "iproute2")?;
        #[expect(unsafe_code, reason = "the standard library has no such call")]
        // SAFETY: it takes a number, and these flags leave memory and descriptors shared.
        let outcome = unsafe { libc::unshare(libc::CLONE_NEWNET | libc::CLONE_NEWNS) };
        ensure!(outcome == 0, "cannot make namespaces: {}", std::io::Error::last_os_error());
        let sandbox = Self(());
        sandbox.sh("mount --make-rprivate / && ip link set lo up")?;
        Ok(sandbox)
    }

    /// Runs a shell script in the sandbox.
    pub fn sh(&self, script: &str) -> Result<String> {
        run(Command::new("sh").args(["-ec", script]))
    }
}

impl Cgroup {
    /// Makes a cgroup that a container's systemd can manage.
    pub(crate) fn for_systemd() -> Result<Self> {
        Self::new(&[("name=systemd", "systemd"), ("", "unified"), ("", "")])
    }

    /// Makes a cgroup whose processes may use `bytes` of memory.
    pub fn with_memory(bytes: u64) -> Result<Self> {
        let group = Self::new(&[("memory", "memory"), ("", "")])?;
        let limits = ["memory.limit_in_bytes", "memory.max"].map(|name| group.dirs[0].join(name));
        fs::write(
            limits.iter().find(|file| file.exists()).context("the memory controller is not delegated")?,
            bytes.to_string(),
        )?;
        Ok(group)
    }

    /// Each of `hierarchies` is a controller's name in `/proc/self/cgroup` and its folder below `/sys/fs/cgroup`.
    /// Those that this machine lacks are left out.
    fn new(hierarchies: &[(&str, &str)]) -> Result<Self> {
        let own = fs::read_to_string("/proc/self/cgroup")?;
        let name = format!("howdah-{:08x}", rand::random::<u32>());
        let parent = |(controller, mount): &(&str, &str)| {
            let path =
                own.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(controller)?.strip_prefix(":/"))?;
            Some(Path::new(CGROUPS).join(mount).join(path)).filter(|dir| dir.join("cgroup.procs").exists())
        };
        let dirs: Vec<PathBuf> = hierarchies.iter().filter_map(parent).map(|dir| dir.join(&name)).collect();
        ensure!(!dirs.is_empty(), "this machine has no such cgroup hierarchy");
        dirs.iter().try_for_each(fs::create_dir)?;
        Ok(Self { dirs })
    }

    /// Words that go before a command, to run it in this group.
    pub fn wrapper(&self) -> Vec<String> {
        let joins: Vec<_> =
            self.dirs.iter().map(|dir| format!("echo $$ >'{}/cgroup.procs'; ", dir.display())).collect();
        ["/bin/sh", "-ec", &format!(r#"{}exec "$@""#, joins.concat()), "-"].map(str::to_owned).into()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        for dir in &self.dirs {
            let remove = || run(Command::new("find").arg(dir).args(["-depth", "-type", "d", "-delete"])).is_ok();
            wait_for("the group's processes to end", || Ok(remove())).ok();
        }
    }
}
