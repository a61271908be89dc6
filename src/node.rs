//! Facts about the machine that howdah runs on.

use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::anyhow;
use dns_lookup::{AddrInfoHints, getaddrinfo};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The same on Linux and macOS.
const AI_CANONNAME: i32 = 2;

/// What EMR's own files say about this node.
pub struct Emr {
    pub cluster_id: String,
    pub is_primary: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobFlow {
    job_flow_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    is_master: bool,
}

impl Emr {
    /// `None` on any machine but a node of EMR.
    pub fn at(root: &Path) -> anyhow::Result<Option<Self>> {
        let info = root.join("lib/info");
        if !info.join("job-flow.json").exists() {
            return Ok(None);
        }
        let (flow, instance): (JobFlow, Instance) =
            (read(&info.join("job-flow.json"))?, read(&info.join("instance.json"))?);
        Ok(Some(Self { cluster_id: flow.job_flow_id, is_primary: instance.is_master }))
    }
}

fn read<T: DeserializeOwned>(file: &Path) -> anyhow::Result<T> {
    let bytes =
        std::fs::read(file).map_err(|cause| archive::Error::io(format_args!("read {}", file.display()), &cause))?;
    serde_json::from_slice(&bytes).map_err(|cause| anyhow!("cannot read EMR's {}: {cause}", file.display()))
}

/// The host's name as Ambari knows it: with its domain, in lower case.
pub fn full_name() -> String {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let short = gethostname::gethostname().to_string_lossy().into_owned();
        let hints = AddrInfoHints { flags: AI_CANONNAME, ..AddrInfoHints::default() };
        let canonical = || getaddrinfo(Some(&short), None, Some(hints)).ok()?.find_map(|info| info.ok()?.canonname);
        // Some hosts files make every name of the machine an alias of localhost.
        let full = if short.contains('.') { None } else { canonical().filter(|name| !name.starts_with("localhost")) };
        full.unwrap_or(short).to_lowercase()
    });
    NAME.clone()
}

/// Whether `name`, a host name or an address, means the machine called `own_name`.
pub fn is_this_host(name: &str, own_name: &str) -> bool {
    let [name, own_name] = [name, own_name].map(|name| name.trim().trim_end_matches('.').to_lowercase());
    let is_short_for = |short: &str, full: &str| full.split('.').next() == Some(short);
    if name == own_name || is_short_for(&name, &own_name) || is_short_for(&own_name, &name) {
        return true;
    }
    // Only an address of this machine can be bound.
    let is_own = |address: SocketAddr| UdpSocket::bind(address).is_ok();
    (name.trim_matches(['[', ']']), 0).to_socket_addrs().is_ok_and(|mut addresses| addresses.any(is_own))
}
