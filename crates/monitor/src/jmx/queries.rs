//! Lists the beans that each daemon is asked for, and the prefixes that their metrics get.

use std::collections::BTreeMap;

use series::Name;

use super::bean::{Bean, text};
use super::records::{Prefix, RPC, RPC_CALLS};
use super::target::{MASTER, REGION_SERVER, Target};
use super::{hive, records, top_users};

const DATASET: &str = "FSDatasetState.org.apache.hadoop.hdfs.server.datanode.fsdataset.impl.FsDatasetImpl";

/// One request to a daemon's `/jmx`.
pub(super) struct Query {
    /// The URL's parameter: `qry` asks for whole beans, and `get` for one attribute.
    pub parameter: &'static str,
    pub pattern: String,
    format: Format,
}

/// How the beans of a reply become metrics.
enum Format {
    /// Each bean is a record of Hadoop's metrics system.
    Records(Prefix),
    /// All beans are copies of one record, so only the one with the shortest name is read.
    OneRecord(Prefix),
    TopUsers,
    HiveMetrics,
    HiveMemory,
}

impl Query {
    /// Returns the requests for `daemon`, which is an app, [`MASTER`] or [`REGION_SERVER`].
    ///
    /// AMS's sink names a metric after its record, which `/jmx` does not show. So most prefixes are listed here.
    pub fn for_daemon(daemon: &str) -> Vec<Self> {
        let named = |name, prefix| Self::hadoop(name, Prefix::Fixed(prefix));
        let logins = || named("UgiMetrics", "ugi.UgiMetrics");
        let own = match daemon {
            // A master and a region server have the same app and may share a host, so their metrics need different
            // names. The master's logins get their own prefix, and its beans named `RegionServer` are left out.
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
                    Self::beans("java.lang:type=Memory", Format::HiveMemory),
                    Self::beans("metrics:*", Format::HiveMetrics),
                    logins(),
                ];
            }
            "namenode" => vec![
                named("FSNamesystem", "dfs.FSNamesystem"),
                named("NameNodeActivity", "dfs.namenode"),
                named("RetryCache.NameNodeRetryCache", "rpc.RetryCache.NameNodeRetryCache"),
                named("StartupProgress", "default.StartupProgress"),
                Self::hadoop("DecayRpcSchedulerMetrics2.ipc.*", Prefix::OfScheduler),
                Self { parameter: "get", pattern: top_users::ATTRIBUTE.to_owned(), format: Format::TopUsers },
            ],
            "datanode" => vec![
                named("DataNodeActivity-*", "dfs.datanode"),
                // Hadoop 2.7 has only `FSDatasetState-<uuid>`. Later releases have `FSDatasetState` beside it.
                Self::beans("Hadoop:service=*,name=FSDatasetState*", Format::OneRecord(Prefix::Fixed(DATASET))),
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

    /// Returns the request for the beans that the user has chosen with `pattern`.
    pub fn custom(pattern: &str) -> Self {
        Self::beans(pattern, Format::Records(Prefix::OfBean))
    }

    fn hadoop(name: &str, prefix: Prefix) -> Self {
        Self::beans(&format!("Hadoop:service=*,name={name}"), Format::Records(prefix))
    }

    fn beans(pattern: &str, format: Format) -> Self {
        Self { parameter: "qry", pattern: pattern.to_owned(), format }
    }

    /// Returns the numbers in the reply to this request, under the names that AMS's sink gives them.
    pub fn values(&self, beans: Vec<Bean>, target: &Target) -> BTreeMap<Name, f64> {
        match self.format {
            Format::Records(prefix) => records::values(beans, prefix, target),
            Format::OneRecord(prefix) => {
                let bean = beans.into_iter().min_by_key(|bean| text(bean, "name").len());
                records::values(Vec::from_iter(bean), prefix, target)
            }
            Format::TopUsers => beans.iter().flat_map(top_users::values).collect(),
            Format::HiveMetrics => beans.iter().flat_map(hive::metrics).collect(),
            Format::HiveMemory => beans.iter().flat_map(hive::memory).collect(),
        }
    }
}
