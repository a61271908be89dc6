//! Collects the logs that the parser of either format finds in a file.

use crate::error::Fault;
use crate::ids::ContainerId;
use crate::log::Part;

/// The most logs in one listing. A log takes about 400 bytes there, so a full listing takes about 40 MB.
pub(crate) const MAX_LOGS: usize = 100_000;
/// A file's name has at most 255 bytes, and Java's encoding takes up to half as many again.
pub(crate) const MAX_NAME_LEN: usize = 400;

/// One stretch of a log's text. With rolling aggregation, a log has an entry for each cycle.
pub(crate) struct Entry {
    pub container: ContainerId,
    pub name: String,
    pub part: Part,
}

/// The entries found so far. They stay valid if the parser fails later on.
pub(crate) struct Contents {
    /// The container whose logs are asked for, or `None` for all.
    container: Option<ContainerId>,
    pub entries: Vec<Entry>,
    /// The first fault that the parser has tolerated.
    pub fault: Option<Fault>,
}

impl Contents {
    pub fn new(container: Option<ContainerId>) -> Self {
        Self { container, entries: Vec::new(), fault: None }
    }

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

    /// Records a fault in the file's bytes, so that the parser can go on with another part of the file. Any other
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
