//! Every setting is a flag, a `HOWDAH_*` variable and a TOML key, in that order of precedence.

#![expect(clippy::doc_markdown, reason = "these comments are the text of --help")]

mod blame;
mod import;
mod layers;
mod logs;
mod metrics;
mod s3;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use archive::{Access, Location};
pub use blame::Blame;
use clap::builder::BoolishValueParser;
use clap::{Args, Parser, Subcommand, ValueEnum};
pub use import::ImportAms;
pub use logs::Logs;
pub use metrics::{Compact, Format, Reading, RetentionChanges, Sql, SqlLimits, Uuid};
use url::Url;
pub use values::{Choice, address};
use web::IpNet;

use crate::node::Emr;

pub const SPARK_LOGS: &str = "spark-logs";
pub const TIMELINE_LOGS: &str = "yts-logs";
pub const YARN_LOGS: &str = "yarn-logs";

/// A flight recorder for Hadoop and Spark clusters
#[derive(Parser, Clone)]
#[command(
    name = "howdah",
    version,
    after_help = "Each option is also a HOWDAH_* variable and a key of the --config file."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Common options")]
    pub common: Common,
    /// By flag: the file and key, or the variable, that it was set by.
    #[arg(skip)]
    origins: BTreeMap<String, String>,
}

#[derive(Subcommand, Clone)]
#[expect(clippy::large_enum_variant, reason = "a process has one")]
pub enum Command {
    /// Run `serve` and `agent` in one process. With no options, record this host
    Up {
        #[command(flatten)]
        server: Server,
        #[command(flatten)]
        agent: Agent,
    },
    /// Collect metrics through the AMS API, and show the page
    Serve {
        #[command(flatten)]
        server: Server,
    },
    /// Sample this host and ship its logs
    Agent {
        #[command(flatten)]
        collectors: Collectors,
        #[command(flatten)]
        agent: Agent,
    },
    /// Mirror one directory, growing files included
    Push(Push),
    /// Compare sources and archive. With no arguments, exit 0 means that the cluster may be terminated
    Verify(Verify),
    /// Show what is shipped, lagging or waiting, with Nagios exit codes
    Status(Status),
    /// List the losses, dead collectors and silent agents that fail `verify`, or accept them
    Accept(Accept),
    /// Try all that `agent` needs with these options, and give a remedy for each failure
    Doctor {
        #[command(flatten)]
        collectors: Collectors,
        #[command(flatten)]
        agent: Agent,
    },
    /// List and search YARN's applications, of all clusters in the archive
    Apps(Apps),
    /// Print an application's container logs from the archive, with secrets masked
    Logs(Logs),
    /// Run a query on a cluster's metrics and applications, or open a prompt
    Sql(Sql),
    /// Turn an id of AMS into names, or names into ids
    Uuid(Uuid),
    /// Copy all that a running AMS holds into the archive. It is safe to stop and to repeat
    ImportAms(ImportAms),
    /// Flush, merge, roll up and expire metrics now. A running server does this unasked
    Compact(Compact),
    /// Open a bundled recording of a real slow job
    Demo(Demo),
    /// Print the completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the manual pages into a directory
    #[command(hide = true)]
    Manual { dir: PathBuf },
}

#[derive(Args, Clone)]
pub struct Demo {
    /// An address on loopback. Port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = values::address)]
    pub listen: SocketAddr,
}

#[derive(Args, Clone, PartialEq)]
pub struct Common {
    /// Local state [default: $XDG_STATE_HOME/howdah or ~/.local/state/howdah]
    #[arg(long, global = true, value_name = "DIR", value_parser = values::path)]
    data: Option<PathBuf>,
    /// A path, s3://BUCKET/PREFIX or hdfs://NAMENODE/PATH [default: archive in the data directory]
    #[arg(long, global = true, value_name = "URL", value_parser = values::location)]
    pub archive: Option<Location>,
    /// The cluster's folder in the archive [default: EMR's cluster id, or "local" in the default archive]
    #[arg(long, global = true, value_name = "NAME", value_parser = values::folder_name)]
    pub cluster: Option<String>,
    /// A TOML file of settings
    #[arg(long, global = true, value_name = "FILE", value_parser = values::path)]
    config: Option<PathBuf>,
    /// This host's name in metrics and keys [default: its full name in lower case]
    #[arg(long, global = true, value_name = "NAME", value_parser = values::folder_name)]
    hostname: Option<String>,
    #[command(flatten)]
    s3: s3::S3Options,
    /// The user on an HDFS without Kerberos
    #[arg(long, global = true, value_name = "NAME")]
    pub hdfs_user: Option<String>,
    /// The user on a YARN without Kerberos. With ACLs it must be in yarn.admin.acl [default: that of --hdfs-user]
    #[arg(long, global = true, value_name = "NAME")]
    pub yarn_user: Option<String>,
    /// The Kerberos principal; _HOST stands for this host [default: that of the ticket cache]
    #[arg(long, global = true, value_name = "NAME")]
    pub principal: Option<String>,
    /// The principal's keytab
    #[arg(long, global = true, value_name = "FILE", value_parser = values::path)]
    pub keytab: Option<PathBuf>,
    /// Log to this file and not to standard error
    #[arg(long, global = true, value_name = "FILE", value_parser = values::path)]
    pub log_file: Option<PathBuf>,
    /// Roll the log file at this size, and keep five
    #[arg(long, global = true, value_name = "SIZE", default_value = "50MB", value_parser = values::size)]
    pub log_file_size: NonZeroU64,
    /// The least severe lines that howdah logs
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    pub log_level: LogLevel,
    /// Where EMR keeps lib/info and log
    #[arg(long, global = true, value_name = "DIR", default_value = "/mnt/var", hide = true)]
    pub emr_root: PathBuf,
    /// The directory that holds this node's etc, opt and tmp
    #[arg(long, global = true, value_name = "DIR", default_value = "/", hide = true)]
    pub system_root: PathBuf,
}

#[derive(ValueEnum, Clone, Copy, PartialEq)]
pub enum LogLevel {
    Error,
    #[value(alias = "warning")]
    Warn,
    Info,
    Debug,
}

#[derive(Args, Clone, PartialEq)]
#[expect(clippy::struct_field_names, reason = "a field is named as its flag")]
pub struct Server {
    /// The address to listen on. Any but loopback needs --allow [default: that of --ams-site, or 127.0.0.1:6188]
    #[arg(long, value_name = "ADDR", value_parser = values::address)]
    pub listen: Option<SocketAddr>,
    /// Also listen on this port. The server then starts while another program holds the port of --listen, and takes that as soon as it is free
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    pub spare_port: Option<u16>,
    /// Networks that may use the AMS API, beside loopback
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = values::network)]
    pub allow: Vec<IpNet>,
    /// Names by which clients reach this server, beside its host's own. Requests for any other are refused
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = values::folder_name)]
    pub server_name: Vec<String>,
    /// The memory that buffers and limits are sized for [default: the limit of the cgroup, or all]
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    memory: Option<u64>,
    /// Posts are refused while the points that wait for the archive take this much disk
    #[arg(long, value_name = "SIZE", default_value = "50GB", value_parser = values::size)]
    wal_limit: NonZeroU64,
    /// Take the address, filters, patterns and limits of an AMS collector from its ams-site.xml
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub ams_site: Option<PathBuf>,
    #[command(flatten)]
    pub retention: RetentionChanges,
    /// Also read this directory of Spark event logs, as applications of this cluster. Repeat it for each
    #[arg(long, value_name = "URL", value_parser = values::location)]
    pub history: Vec<Location>,
    /// Let holders of the token download event logs and shipped logs, with any secrets in them
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub raw_logs: bool,
    /// Show the archive and change nothing in it. Read access is enough
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub read_only: bool,
    #[command(flatten)]
    pub sql_limits: SqlLimits,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key [default: in the same file]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub tls_key: Option<PathBuf>,
    /// Ask the AMS API's clients for Kerberos tickets for the HTTP principal in this keytab
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub spnego_keytab: Option<PathBuf>,
}

#[derive(Args, Clone, PartialEq)]
pub struct Collectors {
    /// Collectors, tried in turn, or "none" [default: one on this host, if it runs]
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = values::collector)]
    pub collector: Vec<Choice<Url>>,
}

#[derive(Args, Clone, PartialEq)]
#[group(skip)]
pub struct Agent {
    /// How often the host and its daemons are sampled
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::interval)]
    pub sample_interval: Duration,
    /// How often samples are sent
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::interval)]
    pub send_interval: Duration,
    /// Scrape this daemon beside those of Hadoop's configuration, or "none" to find none. Repeat it for each
    #[arg(long, value_name = "APP=URL", value_parser = values::daemon)]
    pub jmx: Vec<Choice<(String, Url)>>,
    #[command(flatten)]
    pub sources: Sources,
    /// The nodes that ship the logs in HDFS and on S3 [default: EMR's primary; elsewhere this one if they are named, else the NameNodes']
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub ship_from: Vec<String>,
    /// Also ship to the bucket of EMR's InstanceController, usually http://localhost:8321
    #[arg(long, value_name = "URL", value_parser = values::controller)]
    pub emr_controller: Option<Url>,
    #[command(flatten)]
    pub pacing: Pacing,
}

#[derive(Args, Clone, PartialEq)]
pub struct Sources {
    /// Spark's event log directory, or "none" [default: the setting of each Spark on this node]
    #[arg(long, value_name = "URL", value_parser = values::source)]
    pub spark_logs: Option<Choice<Location>>,
    /// The parent of the timeline server's active and done, or "none" [default: YARN's own setting, where Hadoop is configured]
    #[arg(long, value_name = "URL", value_parser = values::source)]
    pub yts_logs: Option<Choice<Location>>,
    /// The root of YARN's aggregated container logs, or "none" [default: YARN's own setting, where it aggregates]
    #[arg(long, value_name = "URL", value_parser = values::source)]
    pub yarn_logs: Option<Choice<Location>>,
    /// Daemon and container logs of this host, or "none" [default: EMR's, on EMR]
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = values::pattern)]
    pub logs: Vec<Choice<String>>,
}

#[derive(Args, Clone, PartialEq)]
pub struct Pacing {
    /// How often sources are looked at
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::interval)]
    pub interval: Duration,
    /// The most bytes per second to ship, such as 10MB. A drain ignores it
    #[arg(long, value_name = "SIZE", value_parser = values::size)]
    pub bandwidth: Option<NonZeroU64>,
    /// Shipping pauses while this file holds anything but 1 [default: switch in the data directory]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub switch_file: Option<PathBuf>,
}

#[derive(Args, Clone)]
pub struct Push {
    /// A path, hdfs:// or s3:// URL
    #[arg(value_name = "SRC", value_parser = values::location)]
    pub source: Location,
    /// A path, s3:// or hdfs:// URL
    #[arg(value_name = "DEST", value_parser = values::location)]
    pub destination: Location,
    /// Ship what is there now, and exit
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub once: bool,
    #[command(flatten)]
    pub pacing: Pacing,
}

#[derive(Args, Clone)]
pub struct Verify {
    /// As given to `push`
    #[arg(value_name = "SRC", requires = "destination", value_parser = values::location)]
    pub source: Option<Location>,
    /// As given to `push`
    #[arg(value_name = "DEST", value_parser = values::location)]
    pub destination: Option<Location>,
    /// Read every byte of both sides
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub deep: bool,
    /// Do not ask YARN which applications have run, as on a cluster that does not use it
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub skip_yarn: bool,
    /// How long a running howdah may take to catch up
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = values::duration)]
    pub wait: Duration,
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub collectors: Collectors,
}

#[derive(Args, Clone)]
pub struct Status {
    /// Show the ledger's history of the files whose keys contain this
    pub file: Option<String>,
    /// Print JSON
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub json: bool,
}

#[derive(Args, Clone)]
pub struct Accept {
    /// The incidents to accept, as `verify` and `status` name them [default: accept none, and list all]
    #[arg(value_name = "ID")]
    pub ids: Vec<String>,
    /// Accept every incident that is open now
    #[arg(long, conflicts_with = "ids")]
    pub all: bool,
}

#[derive(Args, Clone)]
pub struct Apps {
    /// Each must occur in the cluster, id, user, name, queue, type, status or diagnostics
    #[arg(value_name = "WORD")]
    pub words: Vec<String>,
    /// Show this many of the newest
    #[arg(long, value_name = "COUNT", default_value = "50")]
    pub limit: usize,
    /// Print JSON
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub json: bool,
}

impl Common {
    pub fn data_dir(&self) -> anyhow::Result<PathBuf> {
        let state_home = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let default = || Some(state_home.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("howdah"));
        self.data.clone().or_else(default).context("there is no home directory for howdah's state; give --data DIR")
    }

    /// The cluster's name and its folder in the archive.
    pub fn cluster(&self) -> anyhow::Result<(String, Location)> {
        let named = match &self.cluster {
            Some(name) => Some(name.clone()),
            None => Emr::at(&self.emr_root)?.map(|emr| emr.cluster_id),
        };
        if let (None, Some(archive)) = (&named, &self.archive) {
            return Err(anyhow!("{archive} may hold several clusters; name this one with --cluster NAME"))
                .blame("archive");
        }
        let name = named.unwrap_or_else(|| "local".into());
        let folder = self.archive_or_default()?.join(&name);
        Ok((name, folder))
    }

    pub fn archive_or_default(&self) -> anyhow::Result<Location> {
        self.archive.clone().map_or_else(|| Ok(Location::Local(self.data_dir()?.join("archive"))), Ok)
    }

    pub fn hostname(&self) -> String {
        self.hostname.clone().unwrap_or_else(crate::node::full_name)
    }

    /// Whether the user has named this host.
    pub fn has_hostname(&self) -> bool {
        self.hostname.is_some()
    }

    pub fn access(&self) -> anyhow::Result<Access> {
        if let Some(keytab) = &self.keytab {
            let remedy = || format!("--keytab needs --principal; `klist -k {}` lists its principals", keytab.display());
            self.principal.as_ref().with_context(remedy).blame("keytab")?;
            std::fs::File::open(keytab)
                .map_err(|cause| archive::Error::io(format_args!("read the keytab {}", keytab.display()), &cause))
                .blame("keytab")?;
        }
        let principal = self.principal.as_ref().map(|name| name.replace("_HOST", &self.hostname()));
        let hadoop_identity = hadoop::Identity { user: self.hdfs_user.clone(), principal, keytab: self.keytab.clone() };
        Ok(Access { hadoop_identity, data_dir: self.data_dir().ok(), ..self.s3.access()? })
    }
}

impl Command {
    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Up { server, .. } | Self::Serve { server } => Some(server),
            _ => None,
        }
    }

    pub fn agent(&self) -> Option<&Agent> {
        match self {
            Self::Up { agent, .. } | Self::Agent { agent, .. } => Some(agent),
            _ => None,
        }
    }
}

impl Server {
    pub fn budget(&self) -> store::MemoryLimits {
        let memory = self.memory.unwrap_or_else(crate::cgroup::memory_limit).max(values::LEAST_MEMORY);
        store::MemoryLimits::new(memory as usize, self.wal_limit.get())
    }
}

impl Agent {
    /// How often Hadoop's configuration is read for new sources and daemons.
    pub fn looking_interval(&self) -> Duration {
        3 * self.sample_interval
    }
}

impl Sources {
    /// Whether the user has set the source with this flag to "none".
    pub fn is_off(&self, flag: &str) -> bool {
        matches!(self.named(flag), Some(Choice::Off))
    }

    /// What the user has given for one of the flags that name a directory.
    pub fn named(&self, flag: &str) -> Option<&Choice<Location>> {
        match flag {
            SPARK_LOGS => self.spark_logs.as_ref(),
            TIMELINE_LOGS => self.yts_logs.as_ref(),
            YARN_LOGS => self.yarn_logs.as_ref(),
            _ => None,
        }
    }
}

impl Collectors {
    /// `None` if the user named none, and empty for "none".
    pub fn named(&self) -> Option<Vec<Url>> {
        (!self.collector.is_empty()).then(|| self.collector.iter().filter_map(Choice::chosen).collect())
    }
}

impl Cli {
    /// The first setting that differs from `running` and that a reload cannot change.
    pub fn needs_restart(&self, running: &Self) -> Option<&'static str> {
        let fixed = |cli: &Self| {
            let common = &cli.common;
            (
                common.data.clone(),
                common.hostname.clone(),
                common.log_file.clone(),
                common.log_file_size,
                common.log_level,
            )
        };
        let sampling = |cli: &Self| {
            let collectors =
                if let Command::Agent { collectors, .. } = &cli.command { collectors.named() } else { None };
            (
                collectors,
                cli.command.agent().map(|agent| (agent.sample_interval, agent.send_interval, agent.jmx.clone())),
            )
        };
        let server = |cli: &Self| cli.command.server().map(|server| (server.clone(), cli.common.clone()));
        let changes = [
            ("data, hostname, the log file or the log level", fixed(self) != fixed(running)),
            ("the collectors or the sampling", sampling(self) != sampling(running)),
            ("the server or its archive", server(self) != server(running)),
        ];
        changes.into_iter().find_map(|(name, is_changed)| is_changed.then_some(name))
    }
}
