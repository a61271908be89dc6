//! Names the metrics in the beans of Hadoop's metrics system.
//!
//! Each bean is one record. AMS's sink names a metric `CONTEXT.RECORD.ATTRIBUTE`, so the name is a prefix that depends
//! on the bean, and then the attribute.

use std::collections::{BTreeMap, HashSet};

use series::Name;

use super::bean::{Bean, properties, property, text};
use super::target::Target;

pub(super) const RPC: &str = "rpc.rpc";
pub(super) const RPC_CALLS: &str = "rpcdetailed.rpcdetailed";

/// How the prefix of a bean's metrics is made.
#[derive(Clone, Copy)]
pub(super) enum Prefix {
    /// The prefix is this text, followed by the bean's queue or the role of its port if it has one.
    Fixed(&'static str),
    /// The prefix is the bean's context and name.
    OfBean,
    /// The prefix is that of the scheduler of a NameNode's fair call queue.
    OfScheduler,
}

/// Returns every attribute that is a number, except in the beans about single users.
///
/// A tag that can change, such as the HA state, is never part of a name, so a series goes on across a failover.
pub(super) fn values(mut beans: Vec<Bean>, prefix: Prefix, target: &Target) -> BTreeMap<Name, f64> {
    beans.retain(|bean| !bean.contains_key("tag.User"));
    beans.sort_by(|a, b| text(a, "name").cmp(text(b, "name")));
    let mut values = BTreeMap::new();
    let mut taken = HashSet::new();
    for bean in &beans {
        let mut prefix = prefix.of(bean, target);
        // A second bean with the same prefix gets its own name added. The beans of RPC calls are the exception: each
        // port serves different calls, so they can share a prefix and keep AMS's names.
        if !taken.insert(prefix.clone()) && prefix != RPC_CALLS {
            prefix = format!("{prefix}.{}", short_name(bean));
        }
        for (attribute, value) in bean.iter().filter(|(attribute, _)| !attribute.starts_with("tag.")) {
            values.extend(value.as_f64().map(|value| (format!("{prefix}.{attribute}").into(), value)));
        }
    }
    values
}

impl Prefix {
    fn of(self, bean: &Bean, target: &Target) -> String {
        let is_namenode = target.app() == "namenode";
        let context = text(bean, "tag.Context");
        let role = |port: &str| {
            let side_port = target.side_ports.iter().find(|(own, _)| own == port);
            side_port.map_or(if is_namenode { "client" } else { "" }, |(_, role)| role)
        };
        match self {
            Self::OfBean => joined([context, &record_name(bean)]),
            Self::OfScheduler => {
                joined(["ipc", role(context.trim_start_matches("ipc.")), "org.apache.hadoop.ipc.DecayRpcScheduler"])
            }
            Self::Fixed(prefix) if prefix == RPC || prefix == RPC_CALLS && is_namenode => {
                joined([prefix, role(text(bean, "tag.port"))])
            }
            Self::Fixed(prefix) => match text(bean, "tag.Queue") {
                "" => prefix.to_owned(),
                queue => format!("{prefix}.Queue={queue}"),
            },
        }
    }
}

/// Returns the name of a bean's record. HBase names a record after the bean's `sub`, except that it names the record
/// of its RPC server after the daemon.
fn record_name(bean: &Bean) -> String {
    match ["service", "name", "sub"].map(|key| property(bean, key)) {
        [Some("HBase"), Some(record), Some("IPC")] | [Some("HBase"), _, Some(record)] => record.to_owned(),
        _ => short_name(bean),
    }
}

/// Joins the values in a bean's name other than its service. For example,
/// `Hadoop:service=ResourceManager,name=QueueMetrics,q0=root` gives `QueueMetrics.root`.
fn short_name(bean: &Bean) -> String {
    joined(properties(bean).filter(|(key, _)| *key != "service").map(|(_, value)| value))
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}
