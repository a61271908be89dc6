//! The name of every folder and fixed file in an archive.
//!
//! Other crates take these names from here and never spell them. The names are part of the stored format, so none of
//! them may change. `docs/formats.md` describes what is inside the files.
//!
//! ```text
//! <archive>/<cluster>/
//!     sparklogs/                        Spark's event logs
//!     ytslogs/<application>/<attempt>/  the files of YARN's timeline service
//!     yarnlogs/<path>                   YARN's aggregated container logs
//!     logs/<host>/<path>.<time>         daemon and container logs, with one key for each rotation
//!     <any folder of logs>/.howdah/
//!         replaced/                     archived bytes that the source later overwrote or cut off
//!         rerun/                        a second run under the name of an archived log
//!         inherited/                    the .howdah/ of a source that is itself an archive
//!     yarn/                             applications, as the ResourceManager reported them
//!     apps/<version>/                   catalogs of the folders above, which can be rebuilt
//!     incidents/
//!         open/, accepted/              one state file for each incident
//!     external/directories.json         the directories on S3 that Spark and YARN write their logs to
//!     leases/                           which agents are running, and which host ships each directory of event logs
//!     metrics/
//!         points/, rollups/, samples/, containers/, metadata/, hosts/, retired/     Delta Lake tables
//!         <table>/_log_copies/1/        on a plain disk, copies of the table's Delta log
//!         terms.json                    retention, the KMS key, and the time before which roll-ups are final
//!         retention.json                the kinds of retention that terms.json lacks
//!         clock.json                    the time by which data expires
//!         collectors/                   one heartbeat for each collector
//!         imports/                      how far the history of each AMS has been copied
//!     .howdah/doctor/                   the objects with which `howdah doctor` tests its rights
//!     .howdah/closed                    the flag that tells writers that readers may not list this folder
//!
//! <archive>/.howdah/
//!     runs/                             the summaries of all clusters' runs, which can be rebuilt
//!         applications/, jobs/, stages/, executors/, operators/, settings/, host_conditions/, clusters/
//!         manifest.json                 the files of those Delta Lake tables that belong together
//!     reopened/<cluster>.<hash>         a marker for each closed cluster that was written to
//!
//! beside any state file:
//!     copies/                           on a plain disk, a second copy of the file
//!     damaged/                          files that were found damaged, as they were found
//! ```
//!
//! The constants of this module are relative to a cluster's folder, unless they say otherwise. Those of a submodule
//! are relative to the folder that the submodule describes.

pub const SPARK_LOGS: &str = "sparklogs";
pub const TIMELINE_LOGS: &str = "ytslogs";
pub const AGGREGATED_LOGS: &str = "yarnlogs";
/// Has one folder for each host.
pub const HOST_LOGS: &str = "logs";
pub const YARN_APPLICATIONS: &str = "yarn";
pub const CATALOGS: &str = "apps";
pub const INCIDENTS: &str = "incidents";
pub const EXTERNAL: &str = "external";
pub const LEASES: &str = "leases";
pub const METRICS: &str = "metrics";
pub const DOCTOR: &str = ".howdah/doctor";
pub const CLOSED_FLAG: &str = ".howdah/closed";

/// Relative to the archive's root.
pub const RUN_SUMMARIES: &str = ".howdah/runs";
/// Relative to the archive's root.
pub const REOPENED: &str = ".howdah/reopened";

/// The folders of a cluster from which readers learn which runs it has had.
pub const RUN_SOURCES: [&str; 4] = [SPARK_LOGS, TIMELINE_LOGS, YARN_APPLICATIONS, EXTERNAL];

/// Whether a folder at the top of an archive may be a cluster's. Names that start with a dot are howdah's own.
pub fn is_cluster_name(name: &str) -> bool {
    !name.starts_with('.')
}

/// A folder at the top of an archive is a cluster's folder if it contains at least one of these.
pub const CLUSTER_CONTENTS: [&str; 7] =
    [METRICS, SPARK_LOGS, TIMELINE_LOGS, YARN_APPLICATIONS, AGGREGATED_LOGS, HOST_LOGS, EXTERNAL];

/// Holds second copies of the state files in the folder that it lies in.
pub const COPIES: &str = "copies";
/// Holds the damaged files of the folder that it lies in, under their former keys.
pub const DAMAGED: &str = "damaged";

/// Inside a folder that logs are shipped to, such as [`SPARK_LOGS`].
pub mod shipped {
    /// Contains the folders below. Spark's History Server ignores a name that starts with a dot.
    pub const HIDDEN: &str = ".howdah";
    pub const REPLACED: &str = ".howdah/replaced";
    pub const RERUN: &str = ".howdah/rerun";
    pub const INHERITED: &str = ".howdah/inherited";
}

/// Inside [`RUN_SUMMARIES`].
pub mod runs {
    pub const MANIFEST_FILE: &str = "manifest.json";

    pub const APPLICATIONS: &str = "applications";
    pub const JOBS: &str = "jobs";
    pub const STAGES: &str = "stages";
    pub const EXECUTORS: &str = "executors";
    pub const OPERATORS: &str = "operators";
    pub const SETTINGS: &str = "settings";
    pub const HOST_CONDITIONS: &str = "host_conditions";
    pub const FINDINGS: &str = "findings";
    pub const PROFILES: &str = "profiles";
    pub const CLUSTERS: &str = "clusters";
}

/// Inside [`INCIDENTS`].
pub mod incidents {
    pub const OPEN: &str = "open";
    pub const ACCEPTED: &str = "accepted";
}

/// Inside [`EXTERNAL`].
pub mod external {
    pub const DIRECTORIES_FILE: &str = "directories.json";
}

/// Inside [`METRICS`].
pub mod metrics {
    pub const POINTS: &str = "points";
    pub const SAMPLES: &str = "samples";
    pub const ROLLUPS: &str = "rollups";
    pub const CONTAINERS: &str = "containers";
    pub const METADATA: &str = "metadata";
    pub const HOSTS: &str = "hosts";
    pub const RETIRED: &str = "retired";

    /// Lies inside each table. Delta ignores a folder whose name starts with an underscore, and the number is the
    /// version of the copies' format.
    pub const LOG_COPIES: &str = "_log_copies/1";

    pub const SETTINGS_FILE: &str = "terms.json";
    pub const RETENTION_FILE: &str = "retention.json";
    pub const CLOCK_FILE: &str = "clock.json";
    pub const COLLECTORS: &str = "collectors";
    pub const IMPORTS: &str = "imports";
}
