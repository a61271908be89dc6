//! The settings of the server in `up` and `serve`, and those of `open` and `demo`.

use std::net::SocketAddr;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use archive::Location;
use clap::Args;
use clap::builder::BoolishValueParser;
use ipnet::IpNet;
use url::Url;

use super::access::Users;
use super::metrics::{RetentionChanges, SqlLimits};
use super::values;

#[derive(Args, Clone, PartialEq)]
#[expect(clippy::struct_field_names, reason = "a field is named as its flag")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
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
    pub memory: Option<u64>,
    /// Posts are refused while the points that wait for the archive take this much disk
    #[arg(long, value_name = "SIZE", default_value = "50GB", value_parser = values::size)]
    pub wal_limit: NonZeroU64,
    /// Take the address, filters, patterns and limits of an AMS collector from its ams-site.xml
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub ams_site: Option<PathBuf>,
    #[command(flatten)]
    pub retention: RetentionChanges,
    /// Also read this Spark event log, folder of them or zip, as applications of this cluster. Repeat it for each
    #[arg(long, value_name = "URL", value_parser = values::event_logs)]
    pub history: Vec<Location>,
    /// Let administrators download event logs and shipped logs, with any secrets in them
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub raw_logs: bool,
    /// Show container and daemon logs on the page, with the secrets that howdah recognises masked
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub show_logs: bool,
    /// Show the archive and change nothing in it. Read access is enough
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub read_only: bool,
    #[command(flatten)]
    pub sql_limits: SqlLimits,
    /// The longest that a PromQL query may take
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = values::interval)]
    pub promql_time_limit: Duration,

    /// Evaluate the alerting and recording rules in this file of Prometheus's format. Repeat it for each
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub rules: Vec<PathBuf>,

    /// Send the rules' alerts to this Alertmanager. Repeat it for each
    #[arg(long, value_name = "URL", value_parser = values::web_address)]
    pub alertmanager: Vec<Url>,

    /// Post to this webhook, such as Slack's, when a run has failed or was slower than usual
    #[arg(long, value_name = "URL", value_parser = values::web_address)]
    pub notify: Option<Url>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key [default: in the same file]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub tls_key: Option<PathBuf>,
    /// Ask the AMS API's clients for Kerberos tickets for the HTTP principal in this keytab
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub spnego_keytab: Option<PathBuf>,
    #[command(flatten)]
    pub users: Users,
    /// Whether the server shows only `history`. No flag sets this, only `open`.
    #[arg(skip)]
    pub has_no_archive: bool,
}

#[derive(Args, Clone)]
pub struct Open {
    /// An event log, a folder of them, a zip or an export: a path, or a URL of s3://, hdfs://, gs:// or abfss://
    #[arg(value_parser = values::event_logs)]
    pub path: Location,
    /// The address to listen on. Port 0 takes any that is free, and any address but loopback needs --allow
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = values::address)]
    pub listen: SocketAddr,
    /// Networks that may connect, beside loopback. They need the token too
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = values::network)]
    pub allow: Vec<IpNet>,
    /// The memory that buffers and limits are sized for [default: the limit of the cgroup, or all]
    #[arg(long, value_name = "SIZE", value_parser = values::memory)]
    pub memory: Option<u64>,
}

#[derive(Args, Clone)]
pub struct Demo {
    /// An address on loopback. Port 0 takes any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0", value_parser = values::address)]
    pub listen: SocketAddr,
}
