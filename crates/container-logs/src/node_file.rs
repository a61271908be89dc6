//! Lists the logs in the files into which NodeManagers have aggregated an application's logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, stream};

use crate::contents::{Contents, MAX_LOGS};
use crate::error::{Error, Fault};
use crate::ids::ContainerId;
use crate::log::{ContainerLog, Part};
use crate::reader::Reader;
use crate::source::{PARALLEL_REQUESTS, Source};
use crate::{ifile, tfile};

/// A NodeManager renames a TFile when it is complete. One that keeps this suffix is all that a dead node has left.
const UNFINISHED_SUFFIX: &str = ".tmp";

/// The file of one NodeManager, which is a TFile or an IFile. With rolling aggregation a node may have several for one
/// application.
#[derive(Clone)]
pub struct NodeFile {
    pub(crate) key: String,
    pub(crate) source: Arc<dyn Source>,
}

/// The logs that were found in some files, and the errors because of which there may be more.
#[derive(Default)]
pub struct Listing {
    /// The logs, sorted by container and name. Those of several rolling cycles are in the order in which they were
    /// written.
    pub logs: Vec<ContainerLog>,
    /// The first error of each file that has any.
    pub problems: Vec<Error>,
}

impl NodeFile {
    /// The host of the NodeManager.
    pub fn host(&self) -> &str {
        // The name is `<host>_<port>`, and rolling aggregation adds `_<time>`.
        let mut host = self.name().trim_end_matches(UNFINISHED_SUFFIX);
        for _ in 0..2 {
            if let Some((before, _)) = host.rsplit_once('_').filter(|(_, number)| number.parse::<u64>().is_ok()) {
                host = before;
            }
        }
        host
    }

    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.source.len()
    }

    /// Lists the logs of one container, or of all. A TFile has no index of its logs, so this walks through its records.
    pub async fn list(&self, container: Option<ContainerId>) -> Listing {
        let mut contents = Contents::new(container);
        let fault = self.parse(&mut contents).await.err().or(contents.fault);

        let mut logs = BTreeMap::<(ContainerId, String), Vec<Part>>::new();
        for entry in contents.entries {
            logs.entry((entry.container, entry.name)).or_insert_with(|| Vec::with_capacity(1)).push(entry.part);
        }
        let logs = logs.into_iter().map(|((container, name), parts)| ContainerLog {
            container,
            name,
            host: self.host().to_owned(),
            key: self.key.clone(),
            source: self.source.clone(),
            parts,
        });
        Listing { logs: logs.collect(), problems: fault.map(|fault| self.source.error(fault)).into_iter().collect() }
    }

    pub(crate) fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.key.ends_with(UNFINISHED_SUFFIX)
    }

    /// Whether the file is a part of the Hadoop archive into which `mapred archive-logs` packs an application's files.
    pub(crate) fn is_in_hadoop_archive(&self) -> bool {
        self.key.rsplit('/').nth(1).is_some_and(|dir| dir.rsplit('.').next() == Some("har"))
    }

    /// The format is told from the content, since the name of the directory is the operator's choice.
    async fn parse(&self, contents: &mut Contents) -> Result<(), Fault> {
        if self.is_in_hadoop_archive() {
            return Err(Fault::HadoopArchive);
        }
        let mut reader = Reader::new(self.source.clone());
        if self.size() < ifile::MARKER_LEN {
            return Err(Fault::Cut);
        }
        let head = reader.bytes_at(0..ifile::MARKER_LEN).await?;
        if head.starts_with(&tfile::MAGIC) {
            tfile::list(&mut reader, contents).await
        } else {
            ifile::list(&mut reader, &head, contents).await
        }
    }
}

impl Listing {
    /// Lists the logs of one container, or of all, in all of `files`.
    pub async fn of(files: &[NodeFile], container: Option<ContainerId>) -> Self {
        let mut all = Self::default();
        let mut listings = stream::iter(0..files.len())
            .map(|index| async move { (index, files[index].list(container).await) })
            .buffered(PARALLEL_REQUESTS);
        while let Some((index, listing)) = listings.next().await {
            all.logs.extend(listing.logs);
            if all.logs.len() > MAX_LOGS {
                all.logs.truncate(MAX_LOGS);
                all.problems.push(files[index].source.error(Fault::TooManyLogs(MAX_LOGS)));
                break;
            }
            all.problems.extend(listing.problems);
        }
        all.logs.sort_by(|a, b| (a.container, &a.name).cmp(&(b.container, &b.name)));
        all
    }
}
