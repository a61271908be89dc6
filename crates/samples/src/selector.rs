//! Says which series a query wants.

use memchr::memmem::Finder;
use regex::Regex;
use regex_syntax::hir::literal::Extractor;
use serde::{Deserialize, Serialize};

use crate::labels::{METRIC_NAME, label_value};

/// PromQL's `=`, `!=`, `=~` and `!~`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Matches,
    NotMatches,
}

/// A condition on one label. A label that is missing counts as empty.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Spelling", into = "Spelling")]
pub struct Matcher {
    label: String,
    comparison: Comparison,
    value: String,
    pattern: Option<Regex>,
    /// Text that the labels of every matching series contain. Searching for it is quicker than parsing them.
    required: Option<Finder<'static>>,
}

type Spelling = (String, Comparison, String);

/// The series that pass all of some matchers. Without any, that is all series.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Selector {
    of_metric: Vec<Matcher>,
    of_others: Vec<Matcher>,
    /// Every wanted metric's name starts with one of these, which are sorted. `None` allows any name.
    prefixes: Option<Vec<String>>,
}

impl Matcher {
    pub fn equal(label: &str, value: &str) -> Self {
        let quoted = serde_json::to_string(value).ok().filter(|_| !value.is_empty());
        let required = quoted.map(|quoted| Finder::new(&quoted).into_owned());
        Self { label: label.into(), comparison: Comparison::Equal, value: value.into(), pattern: None, required }
    }

    /// A pattern must match the whole value, and its dot matches a line break too.
    pub fn new(label: &str, comparison: Comparison, value: &str) -> Result<Self, regex::Error> {
        let pattern = match comparison {
            Comparison::Equal => return Ok(Self::equal(label, value)),
            Comparison::NotEqual => None,
            Comparison::Matches | Comparison::NotMatches => Some(Regex::new(&format!("^(?s:{value})$"))?),
        };
        Ok(Self { label: label.into(), comparison, value: value.into(), pattern, required: None })
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn matches(&self, value: &str) -> bool {
        let is_like = self.pattern.as_ref().map_or_else(|| self.value == value, |pattern| pattern.is_match(value));
        is_like == matches!(self.comparison, Comparison::Equal | Comparison::Matches)
    }

    fn prefixes(&self) -> Option<Vec<String>> {
        match self.comparison {
            Comparison::Equal => Some(vec![self.value.clone()]),
            Comparison::Matches => {
                let prefixes = Extractor::new().extract(&regex_syntax::parse(&format!("(?s:{})", self.value)).ok()?);
                prefixes.literals()?.iter().map(|prefix| String::from_utf8(prefix.as_bytes().into()).ok()).collect()
            }
            Comparison::NotEqual | Comparison::NotMatches => None,
        }
    }
}

impl TryFrom<Spelling> for Matcher {
    type Error = regex::Error;

    fn try_from((label, comparison, value): Spelling) -> Result<Self, regex::Error> {
        Self::new(&label, comparison, &value)
    }
}

impl From<Matcher> for Spelling {
    fn from(matcher: Matcher) -> Self {
        (matcher.label, matcher.comparison, matcher.value)
    }
}

impl Selector {
    pub fn new(matchers: impl IntoIterator<Item = Matcher>) -> Self {
        let (of_metric, mut of_others): (Vec<_>, Vec<_>) =
            matchers.into_iter().partition(|matcher| matcher.label == METRIC_NAME);
        of_others.sort_by_key(|matcher| matcher.required.is_none());
        let mut prefixes = of_metric.iter().filter_map(Matcher::prefixes).min_by_key(Vec::len);
        prefixes.iter_mut().for_each(|prefixes| prefixes.sort_unstable());
        Self { of_metric, of_others, prefixes }
    }

    pub fn matches_metric(&self, metric: &str) -> bool {
        self.of_metric.iter().all(|matcher| matcher.matches(metric))
    }

    /// Whether [`Labels::json`](crate::Labels::json) passes the matchers of all labels but the metric's name.
    pub fn matches_json(&self, json: &str) -> bool {
        self.of_others.iter().all(|matcher| {
            matcher.required.as_ref().is_none_or(|required| required.find(json.as_bytes()).is_some())
                && matcher.matches(&label_value(json, &matcher.label))
        })
    }

    /// The matchers of all labels but the metric's name.
    pub fn label_matchers(&self) -> &[Matcher] {
        &self.of_others
    }

    /// Sorted texts of which every wanted metric's name starts with one, or `None` if a name may start with anything.
    pub fn metric_prefixes(&self) -> Option<&[String]> {
        self.prefixes.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(label: &str, comparison: Comparison, value: &str) -> Selector {
        Selector::new([Matcher::new(label, comparison, value).unwrap()])
    }

    #[test]
    fn a_pattern_is_anchored_and_a_missing_label_is_empty() {
        let json = r#"{"a":"x\ny","b":"job"}"#;
        assert!(selector("a", Comparison::Matches, "x.y").matches_json(json));
        assert!(!selector("a", Comparison::Matches, "x").matches_json(json));
        assert!(selector("job", Comparison::Equal, "").matches_json(json));
        assert!(!selector("a", Comparison::Equal, "job").matches_json(json));
        assert!(selector("c", Comparison::NotMatches, ".+").matches_json(json));
    }

    #[test]
    fn a_pattern_of_names_gives_their_prefixes() {
        let prefixes = |value| selector(METRIC_NAME, Comparison::Matches, value).metric_prefixes().map(<[_]>::to_vec);
        assert_eq!(prefixes("up|node_.*").unwrap(), ["node_", "up"]);
        assert_eq!(prefixes(".*_total"), None);
    }
}
