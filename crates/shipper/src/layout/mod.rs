//! Which key each source file gets, and in what order keys may change. Pure: no I/O.

pub(crate) mod aggregated;
mod spark;
mod timeline;

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use self::timeline::ROOTS as TIMELINE_ROOTS;
use crate::source::Entry;

/// The folder for what is not an exact mirror. Spark's History Server passes over dot names.
pub(crate) const OWN_FOLDER: &str = ".howdah";
/// Ends the name of an event log until its application ends.
pub(crate) const IN_PROGRESS: &str = ".inprogress";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Layout {
    /// Keys equal paths. Names that Spark's event logs use are published in a safe order.
    Spark,
    /// `<application>/<attempt>/<file>`, whichever root the application is in.
    Timeline,
    /// Keys equal paths. A file is shipped only while it is closed, since its index is at its end.
    Aggregated,
    /// A key for each rotation, found by content.
    Rotating,
}

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub units: Vec<Unit>,
    /// Oddities of the source that an operator should hear of once.
    pub notices: Vec<String>,
}

/// Tasks that run in order and stop at the first failure. Units do not depend on each other.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Unit {
    /// The same from one cycle to the next, through Spark's renames.
    pub name: String,
    pub tasks: Vec<Task>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Task {
    Ship(Job),
    /// Remove an in-progress name, if there is one, now that `successor` is whole.
    Retire {
        key: String,
        successor: String,
    },
    /// The files of one directory, whose keys depend on their content.
    Rotate(Vec<Entry>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Job {
    pub entry: Entry,
    pub key: String,
    pub phase: Phase,
    /// The in-progress key under which this file's first bytes may be archived already.
    pub twin: Option<String>,
    /// The key that, once it exists, forbids writing this one.
    pub final_name: Option<String>,
    /// Keys that belong to an earlier run, should this file turn out to be replaced.
    pub dependents: Vec<String>,
}

/// What a file's name and neighbours say about its future.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Live,
    Ended,
    Unknown,
}

/// The keys of a destination.
pub(crate) struct Keys<'a, T>(pub &'a BTreeMap<String, T>);

impl Layout {
    /// Whether a file or directory of the source is mirrored at all.
    pub fn covers(self, path: &str) -> bool {
        let name = split(path).1;
        // A stale copy of Hadoop's local checksum file would make the log beside it unreadable.
        let is_checksum = name.starts_with('.') && name.rsplit('.').next() == Some("crc");
        !is_checksum && !archive::is_temporary(name) && (self != Self::Timeline || timeline::covers(path))
    }

    /// Whether `dir`, which holds `entries`, is that of an application that has ended.
    pub fn has_ended(self, dir: &str, entries: &[Entry]) -> bool {
        match self {
            Self::Spark => spark::has_ended(dir, entries),
            Self::Timeline => timeline::has_ended(dir),
            Self::Aggregated | Self::Rotating => false,
        }
    }

    /// All that a faithful mirror takes, whether or not it is done already.
    pub fn plan<T>(self, entries: Vec<Entry>, archived: &Keys<T>) -> Plan {
        match self {
            Self::Spark => spark::plan(entries, archived),
            Self::Timeline => timeline::plan(entries),
            Self::Aggregated => aggregated::plan(entries),
            Self::Rotating => {
                let mut by_dir = BTreeMap::<String, Vec<Entry>>::new();
                for entry in entries {
                    by_dir.entry(split(&entry.path).0.to_owned()).or_default().push(entry);
                }
                let unit = |(name, entries)| Unit { name, tasks: vec![Task::Rotate(entries)] };
                Plan { units: by_dir.into_iter().map(unit).collect(), notices: Vec::new() }
            }
        }
    }
}

impl Unit {
    pub fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.tasks.iter().filter_map(|task| if let Task::Ship(job) = task { Some(job) } else { None })
    }
}

impl Job {
    pub fn new(entry: Entry, key: String, phase: Phase) -> Self {
        Self { entry, key, phase, twin: None, final_name: None, dependents: Vec::new() }
    }
}

impl<'a, T> Keys<'a, T> {
    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The keys directly in `dir`. It leaps over each subdirectory, which may hold millions.
    pub fn in_dir(&self, dir: &str) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
        let keys = self.0;
        let prefix = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let mut rest = keys.range(prefix.clone()..);
        std::iter::from_fn(move || {
            loop {
                let (key, value) = rest.next()?;
                match key.strip_prefix(&prefix)?.split_once('/') {
                    None => return Some((key, value)),
                    // '0' is the character after '/'.
                    Some((subdirectory, _)) => rest = keys.range(format!("{prefix}{subdirectory}0")..),
                }
            }
        })
    }
}

/// A path's directory and name.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
