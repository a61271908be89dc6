//! Installs the programs that the test cluster runs, once, in the user's cache directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{is_root, run};

const CONDA_PACKAGES: [&str; 7] =
    ["biome=2.4", "curl", "krb5", "minio-server", "openssl", "shellcheck", "typescript=5.9"];

/// Where the programs are.
#[derive(Clone)]
pub struct Tools {
    dir: PathBuf,
}

impl Tools {
    /// Finds the cache directory, and installs nothing.
    pub fn bare() -> Result<Self> {
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let tools = Self { dir: cache.context("there is no home directory")?.join("howdah/tools") };
        fs::create_dir_all(&tools.dir)?;
        Ok(tools)
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// Installs what is missing. It needs `java` 17 or 21, `mvn`, `python3` and `micromamba` on the path.
    pub fn install() -> Result<Self> {
        let tools = Self::bare()?;
        let lock = fs::File::create(tools.dir.join("lock"))?;
        lock.lock()?;

        for name in ["hadoop", "yarn", "hbase", "hive", "delta"] {
            tools.install_jars(name)?;
        }
        tools.install_from_conda("conda", &CONDA_PACKAGES)?;
        let requirements = own_file("python/requirements.txt");
        tools.once("python", &fs::read_to_string(&requirements)?, |dir| {
            run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
            run(Command::new(dir.join("bin/pip")).args(["install", "--quiet", "--requirement"]).arg(&requirements))
        })?;
        Ok(tools)
    }

    /// Installs the jars that the `pom.xml` in the folder `name` lists.
    pub(crate) fn install_jars(&self, name: &str) -> Result<()> {
        let pom = own_file(&format!("{name}/pom.xml"));
        self.once(name, &fs::read_to_string(&pom)?, |dir| {
            let output = format!("-DoutputDirectory={}", dir.display());
            run(Command::new("mvn")
                .args(["--batch-mode", "--quiet", "dependency:copy-dependencies", &output, "--file"])
                .arg(&pom))
        })
    }

    /// Makes sure that `program` is on the path, by installing Debian's `package` if it is not. Only root can do that.
    pub fn require(program: &str, package: &str) -> Result<()> {
        if run(Command::new("sh").args(["-c", r#"command -v "$0""#, program])).is_err() {
            ensure!(is_root(), "this needs `{program}` on the path; install the package {package}");
            eprintln!("installing {package}");
            run(Command::new("apt-get").arg("update"))?;
            let install = ["install", "--yes", "--no-install-recommends", package];
            run(Command::new("apt-get").args(install).env("DEBIAN_FRONTEND", "noninteractive"))?;
        }
        Ok(())
    }

    /// A program from conda-forge, such as `bin/minio`.
    pub fn conda(&self, program: &str) -> Command {
        Command::new(self.dir.join("conda").join(program))
    }

    /// A program of the Python environment, such as `ruff`.
    pub fn python(&self, program: &str) -> PathBuf {
        self.dir.join("python/bin").join(program)
    }

    /// One of the scripts in `xtask/python`.
    pub fn script(&self, name: &str) -> Command {
        let mut command = Command::new(self.python("python"));
        command.arg(own_file("python").join(name));
        command
    }

    /// The class path of the jars that the `pom.xml` in the folder `name` lists.
    pub(crate) fn jars(&self, name: &str) -> PathBuf {
        self.dir.join(name).join("*")
    }

    /// `rclone` or `s5cmd`, which only benchmarks need.
    pub(crate) fn copier(&self, name: &str) -> Result<Command> {
        self.install_from_conda("copiers", &["rclone", "s5cmd"])?;
        Ok(Command::new(self.dir.join("copiers/bin").join(name)))
    }

    /// The Python of an environment that has Spark 3.5, which only a benchmark needs.
    pub(crate) fn python_with_spark_3(&self) -> Result<PathBuf> {
        Ok(self.install_from_pypi("spark-3", "pyspark==3.5.10")?.join("python"))
    }

    /// The program that packs a wheel.
    pub(crate) fn wheel(&self) -> Result<PathBuf> {
        Ok(self.install_from_pypi("wheel", "wheel==0.45.1")?.join("wheel"))
    }

    /// Makes an environment that has only `package`, and returns the directory of its programs.
    fn install_from_pypi(&self, name: &str, package: &str) -> Result<PathBuf> {
        self.once(name, package, |dir| {
            run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
            run(Command::new(dir.join("bin/pip")).args(["install", "--quiet", package]))
        })?;
        Ok(self.dir.join(name).join("bin"))
    }

    /// Node.js, in a directory in which this package of npm is installed.
    pub fn node_with(&self, package: &str, version: &str) -> Result<Command> {
        self.once(package, version, |dir| {
            fs::create_dir_all(dir)?;
            let npm = self.dir.join("conda/bin/npm");
            let install =
                ["install", "--no-audit", "--no-fund", "--ignore-scripts", &format!("{package}@{version}"), "--prefix"];
            run(self.conda("bin/node").arg(npm).args(install).arg(dir))
        })?;
        let mut node = self.conda("bin/node");
        node.current_dir(self.dir.join(package));
        Ok(node)
    }

    /// `cargo-deny`, which only the lint needs.
    pub fn cargo_deny(&self) -> Result<Command> {
        self.install_from_conda("deny", &["cargo-deny=0.19"])?;
        Ok(Command::new(self.dir.join("deny/bin/cargo-deny")))
    }

    /// The prefix of a GCC that links against this version of glibc. `platform` is conda's name for the processor.
    pub(crate) fn old_gcc(&self, platform: &str, (major, minor): (u32, u32)) -> Result<PathBuf> {
        let name = format!("gcc-{platform}");
        let packages = [format!("gcc_impl_linux-{platform}=14"), format!("sysroot_linux-{platform}={major}.{minor}")];
        self.once(&name, &packages.join(" "), |dir| {
            create_conda_prefix(dir, &packages.each_ref().map(String::as_str))?;
            // That file has every program search this prefix for libraries.
            run(Command::new("find").arg(dir.join("lib/gcc")).args(["-name", "specs", "-delete"]))
        })?;
        Ok(self.dir.join(name))
    }

    /// A small system of this machine's release of Debian, with systemd and what EMR's and Ambari's nodes have.
    pub(crate) fn debian_system(&self) -> Result<PathBuf> {
        let packages = "--include=systemd,dbus,sudo,curl,jq,iproute2,libcap2-bin,procps,libgssapi-krb5-2,ca-certificates,rpm,iptables";
        self.once("system", packages, |dir| {
            Self::require("debootstrap", "debootstrap")?;
            let release = run(Command::new("sh").args(["-c", ". /etc/os-release && echo $VERSION_CODENAME"]))?;
            // In a mount namespace of its own, an interrupted debootstrap leaves no mounts behind.
            run(Command::new("unshare")
                .args(["--mount", "debootstrap", "--variant=minbase", packages, release.trim()])
                .arg(dir))
        })?;
        Ok(self.dir.join("system"))
    }

    /// Where the files of a Debian package are. It is only unpacked, so that no service of it starts.
    pub fn debian(&self, package: &str) -> Result<PathBuf> {
        self.once(package, package, |dir| {
            let download = tempfile::tempdir()?;
            if is_root() {
                run(Command::new("apt-get").arg("update"))?;
            }
            run(Command::new("apt-get").args(["download", package]).current_dir(&download))?;
            let file = download.path().read_dir()?.next().context("nothing was downloaded")??;
            run(Command::new("dpkg-deb").arg("--extract").arg(file.path()).arg(dir))
        })?;
        Ok(self.dir.join(package))
    }

    /// A program of a Debian package, unless a variable such as `XTASK_VICTORIA_METRICS` names another build of it.
    pub fn peer(&self, package: &str, program: &str) -> Result<PathBuf> {
        match std::env::var_os(format!("XTASK_{}", program.to_uppercase().replace('-', "_"))) {
            Some(path) => Ok(path.into()),
            None => Ok(self.debian(package)?.join("usr/bin").join(program)),
        }
    }

    /// The library that changes the clock of a process, for `LD_PRELOAD`.
    pub fn faketime(&self) -> Result<PathBuf> {
        let library = format!("usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
        Ok(self.debian("libfaketime")?.join(library))
    }

    fn install_from_conda(&self, name: &str, packages: &[&str]) -> Result<()> {
        self.once(name, &packages.join(" "), |dir| create_conda_prefix(dir, packages))
    }

    /// Installs anew when `recipe` has changed, or when an earlier attempt was cut off.
    fn once(&self, name: &str, recipe: &str, install: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
        let dir = self.dir.join(name);
        let receipt = self.dir.join(format!("{name}.installed"));
        if !fs::read_to_string(&receipt).is_ok_and(|installed| installed == recipe) {
            eprintln!("installing {}", dir.display());
            if dir.exists() {
                fs::remove_dir_all(&dir)?;
            }
            install(&dir)?;
            fs::write(receipt, recipe)?;
        }
        Ok(())
    }
}

fn create_conda_prefix(dir: &Path, packages: &[&str]) -> Result<String> {
    let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
    run(Command::new("micromamba").args(create).arg(dir).args(packages))
}

fn own_file(path: &str) -> PathBuf {
    checkout("xtask").join(path)
}

/// A path in the checkout. It is found at run time, since one build may serve several checkouts.
pub fn checkout(path: &str) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    here.ancestors().find(|dir| dir.join("xtask/python").exists()).unwrap_or(&here).join(path)
}
