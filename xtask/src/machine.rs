//! Whole machines with systemd, on a network of their own, for the tests of packages and guides.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Cgroup, Daemon, Howdah, Outcome, Sandbox, Tools, run};

const PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin";

/// The network 192.0.2.0/24. The test's own thread is on its first machine, and so are the servers that it starts.
pub struct Network {
    sandbox: Sandbox,
    system: PathBuf,
    dir: TempDir,
}

/// A container with its own systemd, which is killed when the value is dropped.
/// Commands run as the user `hadoop`, who may use `sudo`.
pub struct Machine {
    pub name: &'static str,
    pub address: String,
    /// The process id of the machine's systemd, as seen from outside the container.
    leader: i32,
    starts: AtomicU32,
    _container: Daemon,
    _group: Cgroup,
    logs: TempDir,
}

impl Network {
    /// The machines' names, in the order of their addresses.
    pub const NAMES: [&str; 4] = ["master.example.com", "core1.example.com", "core2.example.com", "core3.example.com"];
    pub const FIRST_ADDRESS: &str = "192.0.2.1";
    /// A second address of the first machine, which is outside the network.
    pub const FOREIGN_ADDRESS: &str = "198.51.100.1";

    /// Moves this thread into a new network.
    pub fn enter(tools: &Tools) -> Result<Self> {
        Tools::require("systemd-nspawn", "systemd-container")?;
        let system = tools.debian_system()?;
        let dir = tempfile::tempdir()?;
        let lines = (1..).zip(Self::NAMES).map(|(number, name)| format!("192.0.2.{number} {name}\n"));
        let hosts = dir.path().join("hosts");
        let own_name = fs::read_to_string("/proc/sys/kernel/hostname")?;
        fs::write(
            &hosts,
            format!("127.0.0.1 localhost {own_name}{}192.0.2.1 ambari.example.com\n", lines.collect::<String>()),
        )?;
        let sandbox = Sandbox::enter()?;
        sandbox.sh(&format!(
            "mount --bind {} /etc/hosts; mount -t tmpfs none /run; ip link add eth0 type bridge; ip address add {}/32 dev lo; {}",
            hosts.display(),
            Self::FOREIGN_ADDRESS,
            connect(Self::FIRST_ADDRESS)
        ))?;
        Ok(Self { sandbox, system, dir })
    }

    /// Starts the machine with this place in [`Self::NAMES`].
    pub fn boot(&self, index: usize) -> Result<Machine> {
        let name = Self::NAMES[index];
        let group = Cgroup::for_systemd()?;
        let logs = tempfile::tempdir()?;
        let wrapper = group.wrapper();
        let mut nspawn = Command::new(&wrapper[0]);
        nspawn.args(&wrapper[1..]).args([
            "systemd-nspawn",
            "--boot",
            "--register=no",
            "--keep-unit",
            "--volatile=overlay",
        ]);
        nspawn.args([
            "--link-journal=no",
            "--resolv-conf=off",
            "--console=pipe",
            "--machine",
            name,
            "--hostname",
            name,
        ]);
        nspawn.arg(format!("--bind-ro={}:/etc/hosts", self.dir.path().join("hosts").display()));
        nspawn.args((index > 0).then_some("--private-network")).arg("--directory").arg(&self.system);
        let mut container = Daemon::start(nspawn.env("SYSTEMD_NSPAWN_LOCK", "0"), &logs.path().join("console"))?;
        let mut leader = 0;
        container.wait_for("its systemd", |container| {
            let found =
                run(Command::new("pgrep").args(["--exact", "systemd", "--parent", &container.id().to_string()]));
            Ok(found.ok().and_then(|text| text.trim().parse().ok()).inspect(|id| leader = *id).is_some())
        })?;
        let address = format!("192.0.2.{}", index + 1);
        let machine = Machine { name, address, leader, starts: 0.into(), _container: container, _group: group, logs };
        crate::wait_for("its boot", || Ok(machine.as_root("systemctl is-active --quiet multi-user.target").is_ok()))?;
        if index > 0 {
            self.sandbox
                .sh(&format!("ip link add to{index} master eth0 up type veth peer name eth0 netns {leader}"))?;
            machine.as_root(&connect(&machine.address))?;
        }
        machine.as_root(&format!(
            "hostname {name}; useradd --create-home hadoop; echo 'hadoop ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/hadoop"
        ))?;
        Ok(machine)
    }
}

impl Machine {
    /// Translates a path of the machine into one that the test can open.
    pub fn path(&self, path: &str) -> PathBuf {
        Path::new(&format!("/proc/{}/root", self.leader)).join(path.trim_start_matches('/'))
    }

    /// Writes a file that all may read and run, and the directories above it.
    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.as_root(&format!("install -D --mode=755 /dev/null '{path}'"))?;
        Ok(fs::write(self.path(path), bytes)?)
    }

    /// Copies one of our files into the user's home, where commands run.
    pub fn give(&self, file: &Path) -> Result<()> {
        self.write(&format!("/home/hadoop/{}", file.file_name().context("no name")?.display()), fs::read(file)?)
    }

    /// Runs a script that must succeed, and returns its output. An error holds the services' log too.
    pub fn sh(&self, script: &str) -> Result<String> {
        let outcome = self.attempt(script)?;
        let journal = || self.as_root("journalctl --no-pager --lines=40 --unit='howdah*'").unwrap_or_default();
        ensure!(outcome.code == Some(0), "{script}\nfailed on {}: {outcome:?}\n{}", self.name, journal());
        Ok(outcome.stdout)
    }

    /// Runs a script to its end, whether it succeeds or fails.
    pub fn attempt(&self, script: &str) -> Result<Outcome> {
        Howdah::finish(&mut self.login(script))
    }

    /// Starts a script.
    pub fn start(&self, script: &str) -> Result<Daemon> {
        Daemon::start(
            &mut self.login(script),
            &self.logs.path().join(self.starts.fetch_add(1, Ordering::Relaxed).to_string()),
        )
    }

    /// A command that runs a program from outside the container on this machine's network.
    pub fn on_its_network(&self, program: &Path) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--net", "--target", &self.leader.to_string()]).arg(program);
        command
    }

    fn as_root(&self, script: &str) -> Result<String> {
        run(self.inside().args(["sh", "-ec", script]))
    }

    fn login(&self, script: &str) -> Command {
        let mut command = self.inside();
        command.args(["runuser", "-u", "hadoop", "--", "bash", "-lec", &format!("cd; set -o pipefail\n{script}")]);
        command
    }

    fn inside(&self) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "--all",
            "--target",
            &self.leader.to_string(),
            "env",
            "-i",
            PATH,
            "AWS_EC2_METADATA_DISABLED=true",
        ]);
        command
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        Pid::from_raw(self.leader).map(|leader| kill_process(leader, Signal::KILL));
    }
}

/// The script that gives a machine its address. Nothing listens at the gateway's address.
fn connect(address: &str) -> String {
    format!("ip address add {address}/24 dev eth0; ip link set eth0 up; ip route add default via 192.0.2.254")
}
