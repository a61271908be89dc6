//! The file into which one NodeManager aggregated an application's logs.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::log::Part;
use crate::reader::Reader;
use crate::source::Source;
use crate::{ContainerId, ContainerLog, Fault, Listing, ifile, tfile};

/// A log takes about 400 bytes in a listing, so a full listing takes about 40 MB.
pub(crate) const MAX_LOGS: usize = 100_000;
/// A file's name has at most 255 bytes, and Java's encoding takes up to half as many again.
pub(crate) const MAX_NAME_LEN: usize = 400;
/// A NodeManager renames a TFile when it is complete. One that keeps this suffix is all that a dead node has left.
const UNFINISHED_SUFFIX: &str = ".tmp";

/// A TFile or an IFile. With rolling aggregation a node has several for one application.
#[derive(Clone)]
pub struct NodeFile {
    pub(crate) key: String,
    pub(crate) source: Arc<dyn Source>,
}

/// A log's text as a format's parser finds it.
pub(crate) struct Entry {
    pub container: ContainerId,
    pub name: String,
    pub part: Part,
}

/// Collects what a parser finds. What it has found stays valid when the parser fails later.
pub(crate) struct Contents {
    /// The container whose logs are asked for, or `None` for all.
    container: Option<ContainerId>,
    pub entries: Vec<Entry>,
    /// The first fault that the parser went on after.
    fault: Option<Fault>,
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

    /// Its length in the archive, in bytes.
    pub fn size(&self) -> u64 {
        self.source.len()
    }

    /// The logs of one container or of all, by container and name. A TFile has no list of its logs, so this
    /// walks through it.
    pub async fn list(&self, container: Option<ContainerId>) -> Listing {
        let mut contents = Contents { container, entries: Vec::new(), fault: None };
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

    /// Whether it is a part of the Hadoop archive into which `mapred archive-logs` packs an application's files.
    pub(crate) fn is_packed(&self) -> bool {
        self.key.rsplit('/').nth(1).is_some_and(|dir| dir.rsplit('.').next() == Some("har"))
    }

    /// The format is told from the content, since the name of the directory is the operator's choice.
    async fn parse(&self, contents: &mut Contents) -> Result<(), Fault> {
        if self.is_packed() {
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

impl Contents {
    pub fn wants(&self, container: ContainerId) -> bool {
        self.container.is_none_or(|wanted| wanted == container)
    }

    pub fn add(&mut self, entry: Entry) -> Result<(), Fault> {
        if self.entries.len() >= MAX_LOGS {
            return Err(Fault::TooManyLogs(MAX_LOGS));
        }
        self.entries.push(entry);
        Ok(())
    }

    /// Notes a fault in the file's bytes, so that the parser can go on with another part of the file. Any other
    /// fault would only recur, and is handed back.
    pub fn tolerate(&mut self, fault: Fault) -> Result<(), Fault> {
        match fault {
            Fault::Cut | Fault::Damaged(_) => {
                self.fault.get_or_insert(fault);
                Ok(())
            }
            other => Err(other),
        }
    }
}
