//! The logs that an agent ships by default on a node of EMR.

use crate::node::NodeConfig;

/// The folders of EMR's applications and tools, below its log directory. The containers' logs are in `hadoop-yarn`,
/// and the steps' logs are in `hadoop`. The log directory is not shipped whole, because `/var/log` leads there too,
/// and the system's records of logins do not belong in the archive.
const APPLICATION_FOLDERS: [&str; 23] = [
    "hadoop*",
    "hbase",
    "hive",
    "spark",
    "bootstrap-actions",
    "instance-state",
    "instance-controller",
    "service-nanny",
    "provision-node",
    "flink",
    "hive-hcatalog",
    "hue",
    "jupyter*",
    "livy",
    "oozie",
    "phoenix",
    "pig",
    "presto",
    "sqoop",
    "tez",
    "trino",
    "zeppelin",
    "zookeeper",
];
/// The log folders of EMR's own daemons from release 4.7 on, below the system's root. The folders beside them hold the
/// daemons' databases, which are not shipped.
const DAEMON_FOLDERS: [&str; 3] = ["emr/instance-controller/log", "emr/instance-state", "emr/service-nanny/log"];

pub fn patterns(node: &NodeConfig) -> Vec<String> {
    let log_dir = node.emr_root.join("log");
    let of_applications = APPLICATION_FOLDERS.iter().map(|folder| log_dir.join(folder));
    let of_daemons = DAEMON_FOLDERS.iter().map(|folder| node.system_root.join(folder));
    of_applications.chain(of_daemons).map(|folder| format!("{}/**", folder.display())).collect()
}
