//! The logs of a node of EMR.

use crate::settings::Common;

/// The folders of EMR's applications and of its own tools, below its log directory. The containers' logs are in
/// `hadoop-yarn`, and the steps' in `hadoop`. The directory is not shipped whole, because `/var/log` leads there too,
/// and the system's records of logins do not belong in the archive.
const IN_LOG_DIR: [&str; 23] = [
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
/// The logs of EMR's own daemons, from release 4.7 on. Only these folders are named, since their neighbours hold
/// the daemons' databases.
const OF_DAEMONS: [&str; 3] = ["emr/instance-controller/log", "emr/instance-state", "emr/service-nanny/log"];

pub fn log_patterns(common: &Common) -> Vec<String> {
    let log_dir = common.emr_root.join("log");
    let folders = IN_LOG_DIR.iter().map(|folder| log_dir.join(folder));
    let folders = folders.chain(OF_DAEMONS.iter().map(|folder| common.system_root.join(folder)));
    folders.map(|folder| format!("{}/**", folder.display())).collect()
}
