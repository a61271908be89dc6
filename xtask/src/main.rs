//! `cargo xtask`: the project's chores.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, bail, ensure};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use xtask::chaos::Plan;
use xtask::package::{Architecture, Contents, Staged};
use xtask::{Hdfs, HdfsOptions, Howdah, Minio, Spark, Tools, Yarn, checkout};

const USAGE: &str = "usage: cargo xtask TASK
  package [ARCH]   build a deb, an rpm and a tarball for this processor, and for aarch64 or x86_64
  cluster          start HDFS, YARN, MinIO and Spark on loopback, until Ctrl-C
  e2e [FILTER]     run the end-to-end tests against them
  chaos [TRIAL]    run the release binary through faults; takes --seed=N and --short
  fuzz [SECONDS]   fuzz each of howdah's own parsers for so long
  bench [NAME]     measure the release binary beside its peers; with --growth, alone at two sizes
  formats DIR      write an archive and a data directory in today's formats, for the tests to keep
  demo             record the runs of `howdah demo` anew
  screenshot       take the README's picture of it
  lint             check the format and lints of all code, and its dependencies";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    perform(&arguments).inspect_err(|error| eprintln!("{error:#}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn perform(arguments: &[String]) -> Result<()> {
    match arguments.split_first().map(|(task, rest)| (task.as_str(), rest)) {
        Some(("cluster", [])) => cluster(),
        Some(("e2e", filters)) => e2e(filters),
        Some(("bench", names)) => xtask::bench::run(&release()?, names),
        Some(("package", architectures)) => package(architectures),
        Some(("chaos", words)) => chaos(words),
        Some(("fuzz", [])) => fuzz("60"),
        Some(("fuzz", [seconds])) => fuzz(seconds),
        Some(("formats", [dir])) => xtask::formats::write(&release()?, Path::new(dir)),
        Some(("demo", [])) => xtask::demo::record(&release()?),
        Some(("screenshot", [])) => screenshot(),
        Some(("lint", [])) => lint(),
        _ => Err(anyhow::anyhow!(USAGE)),
    }
}

fn cluster() -> Result<()> {
    let tools = Tools::install()?;
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    eprintln!("starting MinIO, HDFS, YARN and Spark");
    let mut minio = Minio::start(&tools)?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let yarn = Yarn::start(&hdfs)?;
    let spark = Spark::new(&tools, &hdfs)?;
    let (standalone, master) = spark.start_standalone(&["localhost"])?;
    let (history_server, history_url) = spark.start_history_server(&format!("{}{}", hdfs.url, Spark::LOG_DIR))?;

    println!("# HDFS    {}, with its page at {}", hdfs.url, hdfs.web_url());
    println!("# YARN    {}", yarn.url);
    println!("# MinIO   {}, with the bucket {}", minio.endpoint(), Minio::url(""));
    println!("# Spark   {master}, with its History Server at {history_url}");
    let hadoop = ("HADOOP_CONF_DIR", hdfs.conf_dir().display().to_string());
    for (name, value) in [hadoop].into_iter().chain(minio.environment()).chain(spark.environment()) {
        println!("export {name}='{value}'");
    }
    println!("# With those set:");
    println!("#   cargo run -- up --archive {} --cluster test", Minio::url(""));
    println!("#   echo 8 | $PYSPARK_PYTHON xtask/python/spark_job.py spark.master={master}");
    println!("# Ctrl-C stops everything and deletes its data.");

    signals.forever().next();
    [history_server].into_iter().chain(standalone).try_for_each(|mut daemon| daemon.stop().map(drop))?;
    yarn.stop()?;
    hdfs.stop()?;
    minio.daemon.stop()?;
    eprintln!("stopped");
    Ok(())
}

fn e2e(filters: &[String]) -> Result<()> {
    Tools::install()?;
    Tools::require("chromium", "chromium")?;
    // With --workspace it shares the build of `cargo test`. Each test starts its own servers, and
    // one at a time they leave each other the cores.
    follow(
        cargo("test --workspace --test e2e -- --test-threads 1").args(filters).env("AWS_EC2_METADATA_DISABLED", "true"),
    )
}

fn chaos(words: &[String]) -> Result<()> {
    let (flags, names): (Vec<&str>, Vec<&str>) =
        words.iter().map(String::as_str).partition(|word| word.starts_with('-'));
    ensure!(flags.iter().all(|flag| *flag == "--short" || flag.starts_with("--seed=")), USAGE);
    let seed = flags
        .iter()
        .find_map(|flag| flag.strip_prefix("--seed="))
        .map_or(Ok(rand::random::<u32>().into()), str::parse)?;
    println!("seed {seed}");
    Plan { tools: &Tools::install()?, binary: &release()?, seed, is_short: flags.contains(&"--short") }.run(&names)
}

/// An input that breaks a parser lands among its cases, where `cargo test` runs it from then on.
fn fuzz(seconds: &str) -> Result<()> {
    let mut outcome = Ok(());
    for cases in checkout("fuzz/cases").read_dir()? {
        let cases = cases?;
        let mut run = cargo("test --workspace --features fuzz/libfuzzer --test libfuzzer --");
        let corpus = target_dir()?.join("fuzz").join(cases.file_name());
        std::fs::create_dir_all(&corpus)?;
        run.env("RUSTC_WORKSPACE_WRAPPER", checkout("fuzz/instrument.sh")).env("FUZZ_TARGET", cases.file_name());
        run.args([format!("-max_total_time={seconds}"), format!("-artifact_prefix={}/", cases.path().display())]);
        run.args(["-timeout=10", "-rss_limit_mb=1024", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]);
        println!("{}", cases.file_name().display());
        outcome = outcome.and(follow(run.arg(corpus).arg(cases.path())));
    }
    outcome
}

fn screenshot() -> Result<()> {
    Tools::require("chromium", "chromium")?;
    let howdah = Howdah::new(release()?)?;
    let shots = tempfile::tempdir()?;
    xtask::demo::drive(&Tools::install()?, &howdah, shots.path())?.stop()?;
    Ok(std::fs::copy(shots.path().join("application.png"), "docs/application.png").map(drop)?)
}

/// Builds the release binary, and returns its path.
fn release() -> Result<PathBuf> {
    follow(&mut cargo("build --release"))?;
    Ok(target_dir()?.join("release/howdah"))
}

fn target_dir() -> Result<PathBuf> {
    let metadata: serde_json::Value =
        serde_json::from_str(&xtask::run(&mut cargo("metadata --no-deps --format-version 1"))?)?;
    Ok(metadata["target_directory"].as_str().unwrap_or_default().into())
}

/// For this machine's processor, and for those that are named.
fn package(others: &[String]) -> Result<()> {
    let tools = Tools::bare()?;
    let target_dir = target_dir()?;
    let native = Architecture::native()?;
    let others: Vec<_> = others.iter().map(|name| Architecture::named(name)).collect::<Result<_>>()?;
    let out = target_dir.join("packages");
    let mut writer = None;
    std::fs::create_dir_all(&out)?;
    for architecture in [native].into_iter().chain(others.into_iter().filter(|other| *other != native)) {
        let binaries = &architecture.build(&tools, &mut cargo("build --release"), &target_dir)?;
        let native = writer.get_or_insert_with(|| binaries.join("howdah"));
        let contents = Contents { binaries, native, architecture, version: env!("CARGO_PKG_VERSION") };
        let staged = Staged::new(&contents)?;
        for file in [staged.deb(&out)?, staged.rpm(&out)?, staged.tarball(&out)?, staged.wheel(&tools, &out)?] {
            println!("{}", file.display());
        }
    }
    Ok(())
}

fn lint() -> Result<()> {
    if !Path::new("xtask").is_dir() {
        bail!("run this from the root of the checkout");
    }
    // On a new machine the downloads take minutes, and leave the cores free for Clippy.
    let tools = std::thread::scope(|threads| {
        let installation = threads.spawn(Tools::install);
        lint_rust()?;
        installation.join().map_err(|_| anyhow::anyhow!("the installation of the tools panicked"))?
    })?;
    for (program, arguments) in
        [("ruff", "check --no-cache"), ("ruff", "format --check --no-cache"), ("mypy", "--cache-dir=/dev/null .")]
    {
        follow(Command::new(tools.python(program)).args(arguments.split(' ')).current_dir("xtask/python"))?;
    }
    for dir in ["crates/web/assets", "xtask/node"] {
        follow(tools.conda("bin/biome").args(["ci", "--error-on-warnings"]).current_dir(dir))?;
    }
    let tsc = tools.conda("lib/node_modules/typescript/bin/tsc");
    follow(tools.conda("bin/node").arg(tsc.get_program()).args(["--project", "crates/web/assets/jsconfig.json"]))?;
    let scripts = ["after-install.sh", "before-removal.sh", "emr-bootstrap.sh", "howdah-ambari", "howdahctl"];
    follow(
        tools
            .conda("bin/shellcheck")
            .args(["../.ci/run", "../fuzz/instrument.sh", "../scripts/run", "../scripts/test", "../scripts/setup.sh"])
            .args(scripts)
            .current_dir("packaging"),
    )?;
    follow(tools.cargo_deny()?.args(["--workspace", "check", "--deny", "warnings", "licenses", "sources", "bans"]))
}

fn lint_rust() -> Result<()> {
    follow(&mut cargo("fmt --all --check"))?;
    // `--all-targets` leaves out the tests that `cargo test` does not run, even where they are named too.
    for targets in ["--all-targets", "--test e2e --test libfuzzer"] {
        follow(&mut cargo(&format!("clippy --workspace --all-features {targets} -- --deny warnings")))?;
    }
    check_slim_build()
}

/// `howdah-slim` must build alone, and from none of the server's large libraries.
fn check_slim_build() -> Result<()> {
    const ALONE: &str = "--package howdah --no-default-features";
    let packages = xtask::run(&mut cargo(&format!("tree {ALONE} --edges normal,build --prefix none")))?;
    for library in ["datafusion", "parquet", "deltalake", "axum"] {
        ensure!(!packages.lines().any(|line| line.starts_with(library)), "howdah-slim depends on {library}");
    }
    follow(&mut cargo(&format!("clippy {ALONE} --bin howdah-slim -- --deny warnings")))
}

fn cargo(words: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.args(words.split(' '));
    // What `cargo run` sets for this program would make some build scripts, and all above them, run again.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

/// Runs a command on this terminal.
fn follow(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "{} failed with {status}", command.get_program().display());
    Ok(())
}
