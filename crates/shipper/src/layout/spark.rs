//! The order in which Spark's event logs may appear, so that a History Server that reads the mirror
//! never shows a torn or stale application. docs/shipping.md gives the rules and their reasons.

use std::collections::{BTreeMap, BTreeSet};

use super::{IN_PROGRESS, Job, Keys, OWN_FOLDER, Phase, Plan, Task, Unit, split};
use crate::source::Entry;

const ROLLING_PREFIX: &str = "eventlog_v2_";
const MARKER_PREFIX: &str = "appstatus_";

pub(super) fn has_ended(dir: &str, entries: &[Entry]) -> bool {
    is_rolling(dir) && entries.iter().any(|entry| matches!(Role::of(&entry.path), Role::FinalMarker))
}

pub(super) fn plan<T>(entries: Vec<Entry>, archived: &Keys<T>) -> Plan {
    let mut singles = BTreeMap::<String, Single>::new();
    let mut rolling = BTreeMap::<String, Vec<Entry>>::new();
    let mut plan = Plan::default();
    for entry in entries {
        // The source is an archive itself, and its own folder must not mix with this mirror's.
        if let Some(below) = entry.path.strip_prefix(OWN_FOLDER).filter(|below| below.starts_with('/')) {
            let name = format!("{OWN_FOLDER}/inherited{below}");
            plan.units.push(Unit { tasks: vec![Task::Ship(Job::new(entry, name.clone(), Phase::Unknown))], name });
            continue;
        }
        match (Role::of(&entry.path), entry.path.strip_suffix(IN_PROGRESS)) {
            (Role::UnfinishedCompaction, _) => {}
            (Role::Single, Some(name)) if !split(name).1.is_empty() => {
                singles.entry(name.to_owned()).or_default().live = Some(entry.clone());
            }
            (Role::Single, _) => singles.entry(entry.path.clone()).or_default().ended = Some(entry.clone()),
            _ => rolling.entry(split(&entry.path).0.to_owned()).or_default().push(entry),
        }
    }
    // A crash may have left a twin whose source is gone by now.
    for key in archived.0.keys() {
        let name = key.strip_suffix(IN_PROGRESS).map(|name| name.strip_prefix(&rerun_key("")).unwrap_or(name));
        match name.filter(|name| archived.contains(name)).map(|name| (name, Role::of(name))) {
            Some((name, Role::Single)) => drop(singles.entry(name.to_owned()).or_default()),
            Some((name, Role::FinalMarker)) => drop(rolling.entry(split(name).0.to_owned()).or_default()),
            _ => {}
        }
    }

    plan.units.extend(singles.into_iter().map(|(name, single)| single.unit(name, archived)));
    for (dir, entries) in rolling {
        let log = Rolling::new(&dir, entries, archived);
        plan.notices
            .extend(log.gap().map(|index| format!("{dir} lacks part {index}, so a History Server will not list it")));
        plan.units.push(Unit { tasks: log.tasks(), name: dir.clone() });
    }
    plan
}

fn is_rolling(dir: &str) -> bool {
    split(dir).1.starts_with(ROLLING_PREFIX)
}

fn in_progress(entry: Entry) -> Job {
    let key = entry.path.clone();
    Job { final_name: key.strip_suffix(IN_PROGRESS).map(str::to_owned), ..Job::new(entry, key, Phase::Live) }
}

/// Once `X` is archived, `X.inprogress` would hide it, so a second run under that name goes here.
fn rerun_key(twin: &str) -> String {
    format!("{OWN_FOLDER}/rerun/{twin}")
}

enum Role {
    Single,
    LiveMarker,
    FinalMarker,
    Part(Part),
    UnfinishedCompaction,
}

/// Sorts by index, a compacted file after the part of the same index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    index: u64,
    is_compacted: bool,
}

impl Role {
    fn of(path: &str) -> Self {
        let (dir, name) = split(path);
        let index = || name.strip_prefix("events_")?.split_once('_')?.0.parse().ok();
        if !is_rolling(dir) {
            Self::Single
        } else if name.ends_with(".compact.inprogress") {
            Self::UnfinishedCompaction
        } else if name.starts_with(MARKER_PREFIX) {
            if name.ends_with(IN_PROGRESS) { Self::LiveMarker } else { Self::FinalMarker }
        } else if let Some(index) = index() {
            Self::Part(Part { index, is_compacted: name.ends_with(".compact") })
        } else {
            Self::Single
        }
    }
}

/// `X` and `X.inprogress` in the source.
#[derive(Default)]
struct Single {
    live: Option<Entry>,
    ended: Option<Entry>,
}

impl Single {
    fn unit<T>(self, name: String, archived: &Keys<T>) -> Unit {
        // A listing that spans the rename shows one file under both names.
        let ended_id = self.ended.as_ref().map(|entry| entry.stamp.id);
        let live = self.live.filter(|entry| Some(entry.stamp.id) != ended_id);
        let has_final_name = self.ended.is_some() || archived.contains(&name);
        let twin = format!("{name}{IN_PROGRESS}");
        let rerun = rerun_key(&twin);
        let retire = |key: &str| Task::Retire { key: key.to_owned(), successor: name.clone() };

        let mut tasks = Vec::new();
        if let Some(entry) = self.ended {
            tasks.push(Task::Ship(Job { twin: Some(twin.clone()), ..Job::new(entry, name.clone(), Phase::Unknown) }));
        }
        if has_final_name {
            tasks.push(retire(&twin));
        }
        match live {
            Some(entry) if has_final_name => tasks.push(Task::Ship(Job::new(entry, rerun, Phase::Live))),
            Some(entry) => tasks.push(Task::Ship(in_progress(entry))),
            None if archived.contains(&rerun) => tasks.push(retire(&rerun)),
            None => {}
        }
        Unit { name, tasks }
    }
}

#[derive(Default)]
struct Rolling {
    parts: Vec<(Part, Entry)>,
    live_marker: Option<Entry>,
    final_marker: Option<Entry>,
    archived_parts: BTreeMap<Part, String>,
    archived_final_marker: Option<String>,
}

impl Rolling {
    fn new<T>(dir: &str, entries: Vec<Entry>, archived: &Keys<T>) -> Self {
        let mut log = Self::default();
        for entry in entries {
            match Role::of(&entry.path) {
                Role::Part(part) => log.parts.push((part, entry)),
                Role::LiveMarker => log.live_marker = Some(entry),
                Role::FinalMarker => log.final_marker = Some(entry),
                Role::Single | Role::UnfinishedCompaction => {}
            }
        }
        log.parts.sort_by_key(|(part, _)| *part);
        for (key, _) in archived.in_dir(dir) {
            match Role::of(key) {
                Role::Part(part) => drop(log.archived_parts.insert(part, key.clone())),
                Role::FinalMarker => log.archived_final_marker = Some(key.clone()),
                _ => {}
            }
        }
        log
    }

    fn tasks(&self) -> Vec<Task> {
        let ship = |entry: &Entry, phase| Job::new(entry.clone(), entry.path.clone(), phase);
        let final_key = self.final_marker.as_ref().map(|entry| &entry.path).or(self.archived_final_marker.as_ref());
        let mut tasks = Vec::new();
        if let Some(marker) = self.live_marker.as_ref().filter(|_| final_key.is_none()) {
            tasks.push(Task::Ship(in_progress(marker.clone())));
        }
        let last_index = self.parts.last().map(|(part, _)| part.index);
        for (part, entry) in self.parts.iter().filter(|(part, _)| !self.is_needless(*part)) {
            let is_live = Some(part.index) == last_index && !part.is_compacted && self.final_marker.is_none();
            let job = ship(entry, if is_live { Phase::Live } else { Phase::Ended });
            tasks.push(Task::Ship(Job { dependents: self.left_from_an_earlier_run(), ..job }));
        }
        tasks.extend(self.final_marker.iter().map(|marker| Task::Ship(ship(marker, Phase::Ended))));
        tasks.extend(final_key.map(|key| Task::Retire { key: format!("{key}{IN_PROGRESS}"), successor: key.clone() }));
        tasks
    }

    /// A compacted file drops events and hides the parts before it. It is mirrored only where it
    /// is the sole copy of some part.
    fn is_needless(&self, part: Part) -> bool {
        if !part.is_compacted || self.archived_parts.contains_key(&part) {
            return false;
        }
        let is_archived = |index| self.archived_parts.contains_key(&Part { index, is_compacted: false });
        let in_source: BTreeSet<u64> =
            self.parts.iter().filter(|(p, _)| !p.is_compacted).map(|(p, _)| p.index).collect();
        let compacted = self.archived_parts.keys().filter(|part| part.is_compacted).map(|part| part.index).max();
        // A part is known to be whole in the archive once the next one, or the final marker, is there.
        let is_whole = |index| is_archived(index) && (is_archived(index + 1) || self.archived_final_marker.is_some());
        (compacted.unwrap_or(0)..part.index).all(|before| in_source.contains(&(before + 1)) || is_whole(before + 1))
    }

    /// What the archive holds beyond the end of the source.
    fn left_from_an_earlier_run(&self) -> Vec<String> {
        let last = self.parts.last().map(|(part, _)| *part);
        let marker = self.archived_final_marker.iter().filter(|_| self.final_marker.is_none());
        let later_parts =
            self.archived_parts.iter().rev().take_while(|(part, _)| Some(**part) > last).map(|(_, key)| key);
        marker.chain(later_parts).cloned().collect()
    }

    /// The first part that neither the source nor the archive has.
    fn gap(&self) -> Option<u64> {
        let all = || self.parts.iter().map(|(part, _)| part).chain(self.archived_parts.keys());
        let compacted = all().filter(|part| part.is_compacted).map(|part| part.index).max().unwrap_or(0);
        let present: BTreeSet<u64> = all().map(|part| part.index).collect();
        (compacted.saturating_add(1)..*present.last()?).find(|index| !present.contains(index))
    }
}
