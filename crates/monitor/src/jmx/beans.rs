//! Which beans are asked for, and what their attributes are called.
//!
//! AMS's sink names a metric after its record, which `/jmx` does not show. So the prefixes are listed here.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value};
use series::Name;

use super::Target;

pub(super) type Bean = Map<String, Value>;

/// The app (or any), the bean's name, and the prefix of its metrics.
const BEANS: [(&str, &str, &str); 15] = [
    ("", "JvmMetrics", "jvm.JvmMetrics"),
    ("", "UgiMetrics", "ugi.UgiMetrics"),
    ("", "RpcActivityForPort*", RPC),
    ("", "RpcDetailedActivityForPort*", RPC_CALLS),
    ("namenode", "FSNamesystem", "dfs.FSNamesystem"),
    ("namenode", "NameNodeActivity", "dfs.namenode"),
    ("namenode", "RetryCache.NameNodeRetryCache", "rpc.RetryCache.NameNodeRetryCache"),
    ("namenode", "StartupProgress", "default.StartupProgress"),
    ("datanode", "DataNodeActivity-*", "dfs.datanode"),
    (
        "datanode",
        "FSDatasetState",
        "FSDatasetState.org.apache.hadoop.hdfs.server.datanode.fsdataset.impl.FsDatasetImpl",
    ),
    ("journalnode", "Journal-*", "dfs.journalnode"),
    ("resourcemanager", "ClusterMetrics", "yarn.ClusterMetrics"),
    ("resourcemanager", "QueueMetrics,*", "yarn.QueueMetrics"),
    ("nodemanager", "NodeManagerMetrics", "yarn.NodeManagerMetrics"),
    ("nodemanager", "ShuffleMetrics", "mapred.ShuffleMetrics"),
];
const RPC: &str = "rpc.rpc";
const RPC_CALLS: &str = "rpcdetailed.rpcdetailed";

/// The beans of one request.
pub(super) struct Source {
    pub query: String,
    /// `None` for beans of the user's choice.
    prefix: Option<&'static str>,
}

impl Source {
    pub fn of(app: &str) -> Vec<Self> {
        let own = BEANS.iter().filter(|(owner, ..)| owner.is_empty() || *owner == app);
        own.map(|(_, name, prefix)| Self { query: format!("Hadoop:service=*,name={name}"), prefix: Some(prefix) })
            .collect()
    }

    pub fn chosen(query: &str) -> Self {
        Self { query: query.to_owned(), prefix: None }
    }

    /// Every attribute that is a number. A tag that changes, such as the HA state, is in no name.
    pub fn figures(&self, mut beans: Vec<Bean>, target: &Target) -> BTreeMap<Name, f64> {
        beans.retain(|bean| !bean.contains_key("tag.User"));
        beans.sort_by(|a, b| text(a, "name").cmp(text(b, "name")));
        let (mut figures, mut taken) = (BTreeMap::new(), HashSet::new());
        for bean in &beans {
            let mut prefix = self.prefix(bean, target);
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

    fn prefix(&self, bean: &Bean, target: &Target) -> String {
        let Some(prefix) = self.prefix else { return joined([text(bean, "tag.Context"), &short_name(bean)]) };
        let is_namenode = *target.app == *"namenode";
        match (text(bean, "tag.Queue"), text(bean, "tag.ProcessName")) {
            _ if prefix == RPC || prefix == RPC_CALLS && is_namenode => {
                let role = target.side_ports.iter().find(|(port, _)| port == text(bean, "tag.port"));
                joined([prefix, role.map_or(if is_namenode { "client" } else { "" }, |(_, role)| role)])
            }
            // HBase's two daemons share an app.
            (_, process @ ("Master" | "RegionServer")) => format!("jvm.{process}.JvmMetrics"),
            ("", _) => prefix.to_owned(),
            (queue, _) => format!("{prefix}.Queue={queue}"),
        }
    }
}

fn text<'a>(bean: &'a Bean, attribute: &str) -> &'a str {
    bean.get(attribute).and_then(Value::as_str).unwrap_or_default()
}

/// Such as `RegionServer.WAL` for `Hadoop:service=HBase,name=RegionServer,sub=WAL`.
fn short_name(bean: &Bean) -> String {
    let properties = text(bean, "name").split_once(':').unwrap_or_default().1.split(',');
    joined(
        properties
            .filter_map(|property| property.split_once('='))
            .filter(|(key, _)| *key != "service")
            .map(|(_, value)| value),
    )
}

fn joined<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".")
}
