//! A collector's settings, and what they make of each metric.

use std::collections::HashSet;

use regex::{Regex, RegexSet};
use series::{Name, Treatment};

const DAY_S: i64 = 86_400;
const PATTERN_MARK: &str = "._p_";
/// AMS's own HBase, whose metrics have a list of their own.
const OWN_HBASE_APP: &str = "ams-hbase";

/// By default every metric is accepted and rolled up, and the rest is as under Ambari.
#[derive(Debug, Clone)]
pub struct Rules {
    /// The rows that an answer should stay within.
    pub(crate) result_limit: i64,
    /// For hosts and for clusters, at each precision: a range of this many seconds gets a coarser one.
    /// These are AMS's retentions, on which the verdicts of Ambari's alerts depend.
    pub(crate) longest_ranges_s: [[i64; 4]; 2],
    /// The apps under which `HOST`'s metrics are served too.
    pub(crate) host_metric_apps: Vec<String>,
    /// Set where one collector serves several clusters.
    pub(crate) default_instance: Option<Name>,
    pub(crate) keeps_containers: bool,
    pub(crate) denied_apps: Vec<String>,
    pub(crate) allowed_apps: Vec<String>,
    pub(crate) denied_names: NameList,
    pub(crate) allowed_names: NameList,
    pub(crate) own_hbase_names: NameList,
    pub(crate) transient: RegexSet,
    pub(crate) events: RegexSet,
}

/// A file with a name on each line, or a regular expression after `._p_`.
#[derive(Debug, Clone, Default)]
pub(crate) struct NameList {
    names: HashSet<String>,
    patterns: Vec<Regex>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            result_limit: 5760,
            longest_ranges_s: [[1, 7, 30, 365], [3, 30, 365, 730]].map(|days| days.map(|days| days * DAY_S)),
            host_metric_apps: ["datanode", "nodemanager", "hbase"].map(str::to_owned).into(),
            default_instance: None,
            keeps_containers: true,
            denied_apps: Vec::new(),
            allowed_apps: Vec::new(),
            denied_names: NameList::default(),
            allowed_names: NameList::default(),
            own_hbase_names: NameList::default(),
            transient: RegexSet::empty(),
            events: RegexSet::empty(),
        }
    }
}

impl Rules {
    pub(crate) fn treatment(&self, app: &str, name: &str) -> Treatment {
        let is_among = |apps: &[String]| apps.iter().any(|listed| listed.eq_ignore_ascii_case(app));
        let is_accepted = match () {
            () if is_among(&self.denied_apps) || self.denied_names.holds(name) => false,
            () if app == OWN_HBASE_APP && !self.own_hbase_names.is_empty() => self.own_hbase_names.holds(name),
            () => is_among(&self.allowed_apps) || self.allowed_names.is_empty() || self.allowed_names.holds(name),
        };
        match () {
            () if !is_accepted => Treatment::Filtered,
            () if !self.transient.is_empty() && self.transient.is_match(name) => Treatment::Transient,
            () if !self.events.is_empty() && self.events.is_match(name) => Treatment::Event,
            () => Treatment::Plain,
        }
    }
}

impl NameList {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut list = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            match line.strip_prefix(PATTERN_MARK) {
                Some(pattern) => list
                    .patterns
                    .push(Regex::new(pattern).map_err(|error| format!("line {number}: {}", last_line(&error)))?),
                None => list.names.extend((!line.is_empty()).then(|| line.to_owned())),
            }
        }
        Ok(list)
    }

    fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty()
    }

    fn holds(&self, name: &str) -> bool {
        self.names.contains(name) || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }
}

/// Patterns as ams-site.xml has them: regular expressions for whole names, in which `%` is
/// anything, `__%` two or more characters, and `*` itself.
pub(crate) fn name_patterns(patterns: &[String]) -> Result<RegexSet, String> {
    let regex =
        |pattern: &String| format!("^(?:{})$", pattern.replace('*', r"\*").replace("__%", "..%").replace('%', ".*"));
    RegexSet::new(patterns.iter().map(regex)).map_err(|error| last_line(&error))
}

/// The library draws the pattern above its message.
pub(crate) fn last_line(error: &regex::Error) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}
