//! What the attributes in the beans of Hadoop's metrics system are called.

use std::collections::{BTreeMap, HashSet};

use series::Name;

use super::Target;
use super::beans::{Bean, properties, property, text};

pub(super) const RPC: &str = "rpc.rpc";
pub(super) const RPC_CALLS: &str = "rpcdetailed.rpcdetailed";

/// What goes before an attribute's name.
#[derive(Clone, Copy)]
pub(super) enum Prefix {
    /// This, and then the queue or the role of the port.
    Fixed(&'static str),
    /// The bean's context and name.
    OfBean,
    /// That of a NameNode's fair call queue.
    OfScheduler,
}

/// Every attribute that is a number. A tag that changes, such as the HA state, is in no name.
pub(super) fn figures(mut beans: Vec<Bean>, prefix: Prefix, target: &Target) -> BTreeMap<Name, f64> {
    beans.retain(|bean| !bean.contains_key("tag.User"));
    beans.sort_by(|a, b| text(a, "name").cmp(text(b, "name")));
    let (mut figures, mut taken) = (BTreeMap::new(), HashSet::new());
    for bean in &beans {
        let mut prefix = prefix.of(bean, target);
        // Each port has calls of its own, so those share a prefix and keep AMS's names.
        if !taken.insert(prefix.clone()) && prefix != RPC_CALLS {
            prefix = format!("{prefix}.{}", short_name(bean));
        }
        for (attribute, value) in bean.iter().filter(|(attribute, _)| !attribute.starts_with("tag.")) {
            figures.extend(value.as_f64().map(|value| (format!("{prefix}.{attribute}").into(), value)));
        }
    }
    figures
}

impl Prefix {
    fn of(self, bean: &Bean, target: &Target) -> String {
        let (is_namenode, context) = (target.app() == "namenode", text(bean, "tag.Context"));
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

/// HBase calls a record after the bean's `sub`, but that of its RPC server after the daemon.
fn record_name(bean: &Bean) -> String {
    match ["service", "name", "sub"].map(|key| property(bean, key)) {
        [Some("HBase"), Some(record), Some("IPC")] | [Some("HBase"), _, Some(record)] => record.to_owned(),
        _ => short_name(bean),
    }
}

/// Such as `QueueMetrics.root` for `Hadoop:service=ResourceManager,name=QueueMetrics,q0=root`.
fn short_name(bean: &Bean) -> String {
    joined(properties(bean).filter(|(key, _)| *key != "service").map(|(_, value)| value))
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}
