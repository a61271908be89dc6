//! The settings of `token`, and those by which a server knows its users.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;
use clap::{Args, Subcommand, ValueEnum};
use ipnet::IpNet;
use url::Url;

use super::values;

#[derive(Subcommand, Clone)]
pub enum Token {
    /// Make a token and print it. It is stored only as a hash, so it cannot be shown again
    Create {
        name: String,
        /// What the token may do
        #[arg(long, ignore_case = true)]
        role: Role,
        /// Let it read every application. Otherwise Spark's ACLs treat it as the user NAME
        #[arg(long)]
        all_applications: bool,
    },
    /// List the tokens' names and roles
    List,
    /// Make a token stop working, with the sessions that were begun with it
    Revoke { name: String },
}

#[derive(ValueEnum, Clone, Copy)]
pub enum Role {
    /// See applications and query metrics
    Read,
    /// Send metrics, and nothing else
    Write,
    /// Do both, see all applications, and get raw logs
    Admin,
}

#[derive(Args, Clone, PartialEq)]
#[expect(clippy::struct_field_names, reason = "a field is named as its flag")]
pub struct Users {
    /// The address that users open, for links in notifications and for OpenID Connect [default: this host and port]
    #[arg(long, value_name = "URL", value_parser = values::web_address)]
    pub public_url: Option<Url>,
    /// The path below which a proxy shows this server [default: that of --public-url]
    #[arg(long, value_name = "PATH", value_parser = values::base_path)]
    pub base_path: Option<String>,
    /// Take the user's name from this header, in requests from --trusted-proxy
    #[arg(long, value_name = "NAME")]
    pub trusted_user_header: Option<String>,
    /// Take the user's groups from this header, which separates them with commas
    #[arg(long, value_name = "NAME")]
    pub trusted_groups_header: Option<String>,
    /// The addresses of the proxy that may set those headers
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = values::network)]
    pub trusted_proxy: Vec<IpNet>,
    /// Let people sign in through this provider of OpenID Connect
    #[arg(long, value_name = "URL")]
    pub oidc_issuer: Option<String>,
    /// The id under which the provider knows this server
    #[arg(long, value_name = "ID")]
    pub oidc_client_id: Option<String>,
    /// The file that holds the secret which goes with that id
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub oidc_client_secret_file: Option<PathBuf>,
    /// The scopes to ask the provider for, beside openid
    #[arg(long, value_name = "SCOPE", value_delimiter = ',', default_value = "profile,email")]
    pub oidc_scopes: Vec<String>,
    /// The claim that has the name by which Spark knows the user. Users must not be able to choose it
    #[arg(long, value_name = "CLAIM", default_value = "preferred_username")]
    pub oidc_user_claim: String,
    /// The claim that lists the user's groups
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,
    /// Signed-in users who are administrators. All others may only read
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub admin_users: Vec<String>,
    /// Groups whose members are administrators
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub admin_groups: Vec<String>,
    /// Show an application without ACLs only to its owner, as spark.history.ui.acls.enable does
    #[arg(long, value_parser = BoolishValueParser::new())]
    pub strict_acls: bool,
    /// Where to log who has read what [default: access.log in the data directory]
    #[arg(long, value_name = "FILE", value_parser = values::path)]
    pub access_log: Option<PathBuf>,
}
