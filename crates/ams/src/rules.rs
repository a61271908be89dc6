//! The settings that change how posts and queries are handled, and the filters that decide which metrics are kept.

use std::collections::HashSet;

use regex::{Regex, RegexSet};
use series::{Name, Treatment};

const DAY_S: i64 = 86_400;
/// Starts a line of a name list that is a regular expression.
const PATTERN_MARK: &str = "._p_";
/// The app of AMS's own HBase, whose metrics have a whitelist of their own.
const OWN_HBASE_APP: &str = "ams-hbase";

/// The rules of one collector. By default every metric is accepted and rolled up, and the limits are Ambari's defaults.
#[derive(Debug, Clone)]
pub struct Rules {
    /// The number of rows that an answer should stay within.
    pub(crate) result_limit: i64,
    /// For hosts and for the cluster, at each precision: the range in seconds from which a query gets a coarser one.
    /// These are AMS's TTLs. Ambari's alerts were tuned to the precisions that they give.
    pub(crate) longest_ranges_s: [[i64; 4]; 2],
    /// The apps under which `HOST`'s metrics are served too.
    pub(crate) host_metric_apps: Vec<String>,
    /// The instance for posts and queries that name none. It is set only if one collector serves several clusters.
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

/// A blacklist or whitelist. Each line of its file has a name, or a regular expression after `._p_`.
#[derive(Debug, Clone, Default)]
pub(crate) struct NameList {
    names: HashSet<String>,
    patterns: Vec<Regex>,
}

/// A line of a name list whose regular expression is wrong.
#[derive(Debug)]
pub(crate) struct BadLine {
    pub number: usize,
    pub cause: regex::Error,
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
    /// Decides whether a metric is stored, and how it is rolled up.
    pub(crate) fn treatment(&self, app: &str, name: &str) -> Treatment {
        if !self.accepts(app, name) {
            Treatment::Filtered
        } else if !self.transient.is_empty() && self.transient.is_match(name) {
            Treatment::Transient
        } else if !self.events.is_empty() && self.events.is_match(name) {
            Treatment::Event
        } else {
            Treatment::Plain
        }
    }

    fn accepts(&self, app: &str, name: &str) -> bool {
        let is_among = |apps: &[String]| apps.iter().any(|listed| listed.eq_ignore_ascii_case(app));
        if is_among(&self.denied_apps) || self.denied_names.contains(name) {
            false
        } else if app == OWN_HBASE_APP && !self.own_hbase_names.is_empty() {
            self.own_hbase_names.contains(name)
        } else {
            is_among(&self.allowed_apps) || self.allowed_names.is_empty() || self.allowed_names.contains(name)
        }
    }
}

impl NameList {
    pub fn parse(text: &str) -> Result<Self, BadLine> {
        let mut list = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim)) {
            if let Some(pattern) = line.strip_prefix(PATTERN_MARK) {
                list.patterns.push(Regex::new(pattern).map_err(|cause| BadLine { number, cause })?);
            } else if !line.is_empty() {
                list.names.insert(line.to_owned());
            }
        }
        Ok(list)
    }

    fn is_empty(&self) -> bool {
        self.names.is_empty() && self.patterns.is_empty()
    }

    fn contains(&self, name: &str) -> bool {
        self.names.contains(name) || self.patterns.iter().any(|pattern| pattern.is_match(name))
    }
}

/// Compiles patterns of ams-site.xml. They are regular expressions for whole names, in which `%` is
/// anything, `__%` two or more characters, and `*` itself.
pub(crate) fn name_patterns(patterns: &[String]) -> Result<RegexSet, regex::Error> {
    let regex =
        |pattern: &String| format!("^(?:{})$", pattern.replace('*', r"\*").replace("__%", "..%").replace('%', ".*"));
    RegexSet::new(patterns.iter().map(regex))
}

/// Returns the error in one line. The library would draw the pattern above its message.
pub(crate) fn regex_message(error: &regex::Error) -> String {
    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
}
