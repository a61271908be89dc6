//! The list of commands.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::access::Token;
use super::agent::{Agent, Collectors, Push};
use super::applications::{Apps, Explain, Export, Logs, Mcp};
use super::blame::setting_at_fault;
use super::checks::{Accept, Status, Verify};
use super::common::Common;
use super::import::ImportAms;
use super::metrics::{Compact, Sql, Uuid};
use super::server::{Demo, Open, Server};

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
    /// For each setting that did not come from the command line, the file and key or the variable that gave it.
    #[arg(skip)]
    pub(super) origins: BTreeMap<String, String>,
}

#[derive(Subcommand, Clone)]
#[expect(clippy::large_enum_variant, reason = "a process has only one command")]
pub enum Command {
    /// Show Spark event logs on a page, with no set-up
    Open(Open),
    /// Say why a run was slow, or why it failed
    Explain(Explain),
    /// Write one run into a masked zip, which `open` and `explain` read on any machine
    Export(Export),
    /// Offer read-only tools to a language model, by the Model Context Protocol on standard input and output
    Mcp(Mcp),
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
    /// Create, list or revoke the named tokens of the server on this data directory
    #[command(subcommand)]
    Token(Token),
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
    /// List and search the applications of all clusters in the archive
    Apps(Apps),
    /// Print an application's container logs from the archive, with secrets masked
    Logs(Logs),
    /// Run a query on the metrics and applications of one cluster or all, or open a prompt
    Sql(Sql),
    /// Turn an id of AMS into names, or names into ids
    Uuid(Uuid),
    /// Copy all that a running AMS holds into the archive. It is safe to stop and to repeat
    ImportAms(ImportAms),
    /// Flush, merge, roll up and expire metrics now. A running server does this unasked
    Compact(Compact),
    /// Open a bundled recording of a real job's week, with a slow night and a failed one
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

    fn collectors(&self) -> Option<Vec<url::Url>> {
        match self {
            Self::Agent { collectors, .. } => collectors.named(),
            _ => None,
        }
    }
}

impl Cli {
    /// If a setting from a file or a variable caused `error`, puts that file and key or that variable before the message.
    pub fn add_origin(&self, error: anyhow::Error) -> anyhow::Error {
        match setting_at_fault(&error).and_then(|setting| self.origins.get(setting)) {
            Some(origin) => anyhow::anyhow!("{origin}: {error}"),
            None => error,
        }
    }

    /// Whether a file or a variable has given the setting `flag`, and the command line has not.
    pub fn is_configured(&self, flag: &str) -> bool {
        self.origins.contains_key(flag)
    }

    /// Describes the first group of settings that differs from those of the `running` process, and that a reload
    /// cannot change.
    pub fn needs_restart(&self, running: &Self) -> Option<&'static str> {
        if !self.common.has_same_process_settings(&running.common) {
            return Some("data, hostname, the log file or the log level");
        }
        let agents = self.command.agent().zip(running.command.agent());
        let has_same_sampling = agents.is_none_or(|(new, old)| new.has_same_sampling(old));
        if !has_same_sampling || self.command.collectors() != running.command.collectors() {
            return Some("the collectors or the sampling");
        }
        let server = self.command.server();
        if server != running.command.server() || (server.is_some() && self.common != running.common) {
            return Some("the server or its archive");
        }
        None
    }
}
