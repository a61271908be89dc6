//! Installs the packages on machines with systemd, and runs the commands of the guides in docs/ as they are written.

mod ambari;
mod emr;
mod hadoop;
mod install;
mod stand_in_ambari;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use xtask::package::{Architecture, Contents, Staged};
use xtask::{Daemon, Hdfs, Machine, Network, Tools, checkout, proxy, run};

use crate::places::Bucket;
use crate::suite::files_in;

const BUCKET: &str = "my-bucket";
const ARCHIVE: &str = "s3://my-bucket/howdah";

/// Packages of the binaries under test. They are built once for all tests.
struct Packages {
    deb: PathBuf,
    rpm: PathBuf,
    tarball: PathBuf,
    /// The same deb under a later version number.
    upgrade: PathBuf,
}

/// The `sh` blocks of a page of the docs, or of a part of it, which a test takes in their order.
struct Guide {
    page: &'static str,
    blocks: VecDeque<String>,
}

/// A network, and a bucket that its machines can reach.
struct Site {
    bucket: Bucket,
    network: Network,
    tools: Tools,
}

impl Packages {
    fn get() -> Result<&'static Self> {
        static BUILT: LazyLock<Result<Packages>> = LazyLock::new(Packages::build);
        BUILT.as_ref().map_err(|error| anyhow!("{error:#}"))
    }

    fn build() -> Result<Self> {
        let out = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let stripped = tempfile::tempdir()?;
        let native = Path::new(env!("CARGO_BIN_EXE_howdah"));
        let binaries = stripped.path();
        for (name, binary) in [("howdah", native), ("howdah-slim", Path::new(env!("CARGO_BIN_EXE_howdah-slim")))] {
            run(Command::new("strip").arg(binary).arg("-o").arg(binaries.join(name)))?;
        }
        let contents =
            Contents { binaries, native, architecture: Architecture::native()?, version: env!("CARGO_PKG_VERSION") };
        let staged = Staged::new(&contents)?;
        let upgrade = Staged::new(&Contents { version: "99.0.0", ..contents })?.deb(out)?;
        Ok(Self { deb: staged.deb(out)?, rpm: staged.rpm(out)?, tarball: staged.tarball(out)?, upgrade })
    }
}

impl Guide {
    /// Takes the blocks of the whole page.
    fn open(page: &'static str) -> Result<Self> {
        Self::of_sections(page, |_| true)
    }

    /// Takes the blocks under one `##` heading.
    fn section(page: &'static str, heading: &str) -> Result<Self> {
        Self::of_sections(page, |found| found == heading)
    }

    /// Takes the blocks of the whole page, except those under one `##` heading, which another test runs.
    fn without_section(page: &'static str, heading: &str) -> Result<Self> {
        Self::of_sections(page, |found| found != heading)
    }

    fn of_sections(page: &'static str, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let text = std::fs::read_to_string(checkout("docs").join(page))?;
        let blocks = text
            .split("\n## ")
            .filter(|section| is_wanted(section.lines().next().unwrap_or_default()))
            .flat_map(|section| section.split("```sh\n").skip(1))
            .filter_map(|rest| Some(rest.split("```").next()?.to_owned()));
        Ok(Self { page, blocks: blocks.collect() })
    }

    fn next(&mut self) -> Result<String> {
        self.blocks.pop_front().with_context(|| format!("{} has fewer commands than its test", self.page))
    }

    /// Fails if the test has left a block out.
    fn finish(self) -> Result<()> {
        ensure!(self.blocks.is_empty(), "no test runs these commands of {}: {:?}", self.page, self.blocks);
        Ok(())
    }
}

impl Site {
    fn enter() -> Result<Self> {
        let tools = Tools::install()?;
        Packages::get()?;
        let network = Network::enter(&tools)?;
        let bucket = Bucket::start(&tools)?;
        bucket.runtime.block_on(bucket.s3.create_bucket().bucket(BUCKET).send())?;
        proxy::forward(Network::FIRST_ADDRESS, bucket.minio.port)?;
        Ok(Self { bucket, network, tools })
    }

    /// Returns the variables with which a machine reaches the bucket, each as `NAME=value`.
    fn aws_variables(&self) -> Vec<String> {
        let spelt =
            |(name, value): (&str, String)| format!("{name}={}", value.replace("127.0.0.1", Network::FIRST_ADDRESS));
        self.bucket.minio.environment().into_iter().map(spelt).collect()
    }

    /// Boots a machine, installs the deb, and gives the bucket's keys to the services and to the user.
    fn installed_machine(&self, index: usize) -> Result<Machine> {
        let machine = self.network.boot(index)?;
        let variables = self.aws_variables().join("\n");
        machine.give(&Packages::get()?.deb)?;
        let page_token = xtask::Howdah::TOKEN;
        machine.write("/etc/profile.d/aws.sh", format!("set -a\n{variables}\nHOWDAH_TOKEN={page_token}\nset +a\n"))?;
        machine.sh(&format!(
            "sudo dpkg --install howdah_*.deb; printf '%s\\r\\n' '{variables}' 'HOWDAH_TOKEN=\"{page_token}\"' HOWDAH_SAMPLE_INTERVAL=1s \
             HOWDAH_SEND_INTERVAL=1s | sudo tee --append /etc/howdah/environment"
        ))?;
        Ok(machine)
    }
}

fn set_up_hadoop(machine: &Machine, hdfs: &Hdfs) -> Result<()> {
    files_in(&hdfs.conf_dir())?
        .iter()
        .try_for_each(|(name, bytes)| machine.write(&format!("/etc/hadoop/conf.new/{name}"), bytes))?;
    machine.sh("sudo mv /etc/hadoop/conf.new /etc/hadoop/conf").map(drop)
}

/// Starts a command that prints a link, and returns the page behind it once that contains `expected`.
fn open_page(machine: &Machine, script: &str, expected: &str) -> Result<String> {
    let mut daemon = machine.start(script)?;
    let link = |daemon: &Daemon| Some(daemon.output().split_once("Open ")?.1.split_whitespace().next()?.to_owned());
    daemon.wait_for("the link", |daemon| Ok(link(daemon).is_some()))?;
    let link = link(&daemon).unwrap_or_default();
    let mut page = String::new();
    let fetch =
        format!(r#"curl --fail --silent --location --cookie "" -H "Authorization: Bearer $HOWDAH_TOKEN" '{link}'"#);
    daemon.wait_for(expected, |_| machine.sh(&fetch).map(|text| page = text).map(|()| page.contains(expected)))?;
    machine.sh("pkill --signal INT --uid hadoop --exact howdah")?;
    ensure!(daemon.wait()?.success(), "{}", daemon.output());
    Ok(page)
}
