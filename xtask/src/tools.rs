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
    /// Installs what is missing. It needs `java` 17 or 21, `mvn`, `python3` and `micromamba` on the path.
    pub fn install() -> Result<Self> {
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let tools = Self { dir: cache.context("there is no home directory")?.join("howdah/tools") };
        fs::create_dir_all(&tools.dir)?;
        let lock = fs::File::create(tools.dir.join("lock"))?;
        lock.lock()?;

        for name in ["hadoop", "yarn", "hbase", "hive", "delta"] {
            let pom = own_file(&format!("{name}/pom.xml"));
            tools.once(name, &fs::read_to_string(&pom)?, |dir| {
                let output = format!("-DoutputDirectory={}", dir.display());
                run(Command::new("mvn")
                    .args(["--batch-mode", "--quiet", "dependency:copy-dependencies", &output, "--file"])
                    .arg(&pom))
            })?;
        }
        tools.install_from_conda("conda", &CONDA_PACKAGES)?;
        let requirements = own_file("python/requirements.txt");
        tools.once("python", &fs::read_to_string(&requirements)?, |dir| {
            run(Command::new("python3").args(["-m", "venv"]).arg(dir))?;
            run(Command::new(dir.join("bin/pip")).args(["install", "--quiet", "--requirement"]).arg(&requirements))
        })?;
        Ok(tools)
    }

    /// Chromium is a system package, so only root installs it.
    pub fn require_chromium() -> Result<()> {
        if run(Command::new("chromium").arg("--version")).is_err() {
            ensure!(is_root(), "the test of the page needs `chromium` on the path; install it");
            eprintln!("installing chromium");
            run(Command::new("apt-get").arg("update"))?;
            run(Command::new("apt-get").args(["install", "--yes", "--no-install-recommends", "chromium"]))?;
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

    /// `name` is that of a folder with a `pom.xml`.
    pub(crate) fn jars(&self, name: &str) -> PathBuf {
        self.dir.join(name).join("*")
    }

    /// `rclone` or `s5cmd`, which only benchmarks need.
    pub(crate) fn copier(&self, name: &str) -> Result<Command> {
        self.install_from_conda("copiers", &["rclone", "s5cmd"])?;
        Ok(Command::new(self.dir.join("copiers/bin").join(name)))
    }

    /// Where the files of a Debian package are. It is only unpacked, so that no service of it starts.
    pub(crate) fn debian(&self, package: &str) -> Result<PathBuf> {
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

    fn install_from_conda(&self, name: &str, packages: &[&str]) -> Result<()> {
        self.once(name, &packages.join(" "), |dir| {
            let create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"];
            run(Command::new("micromamba").args(create).arg(dir).args(packages))
        })
    }

    /// Installs anew when `recipe` has changed, or when an earlier attempt was cut off.
    fn once(&self, name: &str, recipe: &str, install: impl FnOnce(&Path) -> Result<String>) -> Result<()> {
        let (dir, receipt) = (self.dir.join(name), self.dir.join(format!("{name}.installed")));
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

/// Found at run time, since one build may serve several checkouts.
fn own_file(path: &str) -> PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    here.ancestors().map(|dir| dir.join("xtask").join(path)).find(|file| file.exists()).unwrap_or_default()
}
