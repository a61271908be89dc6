//! Which beans each daemon is asked for.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use series::Name;

use super::records::{Prefix, RPC, RPC_CALLS};
use super::{Target, hive, records, top_users};

pub(super) type Bean = Map<String, Value>;

/// HBase's two daemons, as their beans call them.
pub(super) const MASTER: &str = "Master";
pub(super) const REGION_SERVER: &str = "RegionServer";
const DATASET: &str = "FSDatasetState.org.apache.hadoop.hdfs.server.datanode.fsdataset.impl.FsDatasetImpl";

/// The beans of one request.
pub(super) struct Source {
    /// `qry` for whole beans, or `get` for one attribute.
    pub parameter: &'static str,
    pub pattern: String,
    form: Form,
}

enum Form {
    Records(Prefix),
    /// Of several beans with the same numbers, only the one with the shortest name.
    OneRecord(Prefix),
    TopUsers,
    HiveMetrics,
    HiveMemory,
}

impl Source {
    /// `daemon` is an app, or one of HBase's two.
    ///
    /// AMS's sink names a metric after its record, which `/jmx` does not show. So most prefixes are listed here.
    pub fn of(daemon: &str) -> Vec<Self> {
        let named = |name, prefix| Self::hadoop(name, Prefix::Fixed(prefix));
        let logins = || named("UgiMetrics", "ugi.UgiMetrics");
        let own = match daemon {
            // The two may share a host, where no name must belong to both. So the master's logins have a name
            // of their own, and it is not asked for the beans that it has in a region server's name.
            MASTER => {
                return vec![
                    named("JvmMetrics", "jvm.Master.JvmMetrics"),
                    named("UgiMetrics", "ugi.Master.UgiMetrics"),
                    Self::hadoop("Master,sub=*", Prefix::OfBean),
                ];
            }
            // The beans of regions, tables and users grow without bound, and Ambari filters them out too.
            REGION_SERVER => {
                let parts = ["Server", "IPC", "WAL", "IO", "Memory", "Replication"]
                    .map(|part| Self::hadoop(&format!("RegionServer,sub={part}"), Prefix::OfBean));
                return [named("JvmMetrics", "jvm.RegionServer.JvmMetrics"), logins()]
                    .into_iter()
                    .chain(parts)
                    .collect();
            }
            "hiveserver2" => {
                return vec![
                    Self::query("java.lang:type=Memory", Form::HiveMemory),
                    Self::query("metrics:*", Form::HiveMetrics),
                    logins(),
                ];
            }
            "namenode" => vec![
                named("FSNamesystem", "dfs.FSNamesystem"),
                named("NameNodeActivity", "dfs.namenode"),
                named("RetryCache.NameNodeRetryCache", "rpc.RetryCache.NameNodeRetryCache"),
                named("StartupProgress", "default.StartupProgress"),
                Self::hadoop("DecayRpcSchedulerMetrics2.ipc.*", Prefix::OfScheduler),
                Self { parameter: "get", pattern: top_users::ATTRIBUTE.to_owned(), form: Form::TopUsers },
            ],
            "datanode" => vec![
                named("DataNodeActivity-*", "dfs.datanode"),
                // Hadoop 2.7 has only `FSDatasetState-<uuid>`. Later releases have `FSDatasetState` beside it.
                Self::query("Hadoop:service=*,name=FSDatasetState*", Form::OneRecord(Prefix::Fixed(DATASET))),
            ],
            "journalnode" => vec![named("Journal-*", "dfs.JournalNode")],
            "resourcemanager" => {
                vec![named("ClusterMetrics", "yarn.ClusterMetrics"), named("QueueMetrics,*", "yarn.QueueMetrics")]
            }
            "nodemanager" => vec![
                named("NodeManagerMetrics", "yarn.NodeManagerMetrics"),
                named("ShuffleMetrics", "mapred.ShuffleMetrics"),
            ],
            "applicationhistoryserver" => vec![
                named("TimelineDataManagerMetrics", "yarn.TimelineDataManagerMetrics"),
                Self::hadoop("EntityGroupFSTimelineStore*", Prefix::OfBean),
            ],
            _ => Vec::new(),
        };
        let common = [
            named("JvmMetrics", "jvm.JvmMetrics"),
            logins(),
            named("RpcActivityForPort*", RPC),
            named("RpcDetailedActivityForPort*", RPC_CALLS),
        ];
        common.into_iter().chain(own).collect()
    }

    /// Beans of the user's choice.
    pub fn chosen(pattern: &str) -> Self {
        Self::query(pattern, Form::Records(Prefix::OfBean))
    }

    fn hadoop(name: &str, prefix: Prefix) -> Self {
        Self::query(&format!("Hadoop:service=*,name={name}"), Form::Records(prefix))
    }

    fn query(pattern: &str, form: Form) -> Self {
        Self { parameter: "qry", pattern: pattern.to_owned(), form }
    }

    /// The numbers in its reply, under the names of AMS's sink.
    pub fn figures(&self, beans: Vec<Bean>, target: &Target) -> BTreeMap<Name, f64> {
        match self.form {
            Form::Records(prefix) => records::figures(beans, prefix, target),
            Form::OneRecord(prefix) => {
                let bean = beans.into_iter().min_by_key(|bean| text(bean, "name").len());
                records::figures(Vec::from_iter(bean), prefix, target)
            }
            Form::TopUsers => beans.iter().flat_map(top_users::figures).collect(),
            Form::HiveMetrics => beans.iter().flat_map(hive::metrics).collect(),
            Form::HiveMemory => beans.iter().flat_map(hive::memory).collect(),
        }
    }
}

/// Empty unless the attribute is a string.
pub(super) fn text<'a>(bean: &'a Bean, attribute: &str) -> &'a str {
    bean.get(attribute).and_then(Value::as_str).unwrap_or_default()
}

/// The keys and values in a bean's name, such as `service` and `HBase`.
pub(super) fn properties(bean: &Bean) -> impl Iterator<Item = (&str, &str)> {
    let list = text(bean, "name").split_once(':').unwrap_or_default().1;
    list.split(',').filter_map(|property| property.split_once('='))
}

pub(super) fn property<'a>(bean: &'a Bean, key: &str) -> Option<&'a str> {
    properties(bean).find_map(|(own, value)| (own == key).then_some(value))
}
