//! The labels that identify a series.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use series::Name;

/// The label that holds the name of the metric.
pub const METRIC_NAME: &str = "__name__";

/// A set of labels, in the form in which the table `samples` stores it. Equal sets have equal texts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Labels {
    /// The metric's name. It is empty only in the results of queries.
    pub metric: Name,
    /// All other labels as a JSON object, sorted by name and with neither spaces nor empty values.
    pub json: Name,
}

/// Why a sender's labels identify no series.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum InvalidLabels {
    #[error("a series has no metric name")]
    NoMetric,
    #[error("a series has a label without a name")]
    EmptyName,
    #[error("a series has the label {0:.100} twice")]
    Repeated(String),
    #[error("a series has a label that is not UTF-8")]
    NotText,
    #[error("the labels of a series are longer than {} KiB", Labels::MAX_LEN / 1024)]
    TooLong,
}

impl Labels {
    /// The most bytes that the labels of a stored series may take.
    pub const MAX_LEN: usize = 16 * 1024;

    /// Checks the labels that a sender gives, in any order.
    pub fn checked<T: AsRef<str>>(mut pairs: Vec<(T, T)>) -> Result<Self, InvalidLabels> {
        pairs.sort_unstable_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        if let Some(pair) = pairs.windows(2).find(|pair| pair[0].0.as_ref() == pair[1].0.as_ref()) {
            return Err(InvalidLabels::Repeated(pair[0].0.as_ref().to_owned()));
        }
        if pairs.first().is_some_and(|(name, _)| name.as_ref().is_empty()) {
            return Err(InvalidLabels::EmptyName);
        }
        let labels = Self::from_sorted(pairs);
        if labels.metric.is_empty() {
            return Err(InvalidLabels::NoMetric);
        }
        if labels.metric.len() + labels.json.len() > Self::MAX_LEN { Err(InvalidLabels::TooLong) } else { Ok(labels) }
    }

    /// Takes pairs that are sorted by name, with each name once. The metric's name may stand anywhere among them.
    pub fn from_sorted(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut metric = Name::default();
        let mut json = Vec::with_capacity(128);
        json.push(b'{');
        for (name, value) in pairs {
            let (name, value) = (name.as_ref(), value.as_ref());
            if name == METRIC_NAME {
                metric = value.into();
            } else if !value.is_empty() {
                if json.len() > 1 {
                    json.push(b',');
                }
                serde_json::to_writer(&mut json, name).ok();
                json.push(b':');
                serde_json::to_writer(&mut json, value).ok();
            }
        }
        json.push(b'}');
        Self { metric, json: str::from_utf8(&json).unwrap_or_default().into() }
    }

    /// The value of a label, which is empty if there is no such label.
    pub fn get(&self, name: &str) -> Cow<'_, str> {
        if name == METRIC_NAME { Cow::Borrowed(&self.metric) } else { label_value(&self.json, name) }
    }

    /// Iterates over the metric's name, if there is one, and then over the other labels in order.
    pub fn pairs(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        let name = (!self.metric.is_empty()).then(|| (METRIC_NAME.into(), Cow::Borrowed(&*self.metric)));
        name.into_iter().chain(pairs_in(&self.json))
    }

    /// Returns only the labels whose names pass `keep`.
    #[must_use]
    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Self {
        Self::from_sorted(self.pairs().filter(|(name, _)| keep(name)))
    }

    /// Returns these labels with one set. An empty value removes it.
    #[must_use]
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut pairs: Vec<_> = self.pairs().filter(|(other, _)| other != name).collect();
        pairs.push((name.into(), value.into()));
        pairs.sort_unstable();
        Self::from_sorted(pairs)
    }

    #[must_use]
    pub fn without_metric(&self) -> Self {
        Self { metric: Name::default(), json: self.json.clone() }
    }

    /// Compares label by label, which is how Prometheus sorts its answers.
    pub fn cmp_by_pairs(&self, other: &Self) -> Ordering {
        self.pairs().cmp(other.pairs())
    }
}

impl Default for Labels {
    fn default() -> Self {
        Self { metric: Name::default(), json: "{}".into() }
    }
}

/// Writes the labels as PromQL does, such as `up{job="node"}`.
impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = pairs_in(&self.json).map(|(name, value)| format!("{name}={value:?}")).collect();
        write!(f, "{}{{{}}}", self.metric, pairs.join(", "))
    }
}

/// Looks a label up in [`Labels::json`]. The value is empty if there is no such label.
pub fn label_value<'a>(json: &'a str, name: &str) -> Cow<'a, str> {
    pairs_in(json).find(|(other, _)| other == name).map(|(_, value)| value).unwrap_or_default()
}

/// The name that a metric of AMS has in PromQL.
pub fn metric_name_of(ams_name: &str) -> String {
    ams_name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != ':', "_")
}

fn pairs_in(mut json: &str) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
    std::iter::from_fn(move || take_string(&mut json).zip(take_string(&mut json)))
}

/// Takes one character of punctuation and the JSON string after it. Only a string with an escape is copied.
fn take_string<'a>(json: &mut &'a str) -> Option<Cow<'a, str>> {
    let quoted = json.get(1..)?;
    let text = quoted.strip_prefix('"')?;
    let end = memchr::memchr2(b'"', b'\\', text.as_bytes())?;
    if text.as_bytes()[end] == b'"' {
        *json = &text[end + 1..];
        return Some(Cow::Borrowed(&text[..end]));
    }
    let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
    let string = strings.next()?.ok()?;
    *json = &quoted[strings.byte_offset()..];
    Some(Cow::Owned(string))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::btree_map;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_comes_back_and_is_json(pairs in btree_map("[a\"\\\\,:{}é\n]{1,4}", "[b\"\\\\,:{}é\n]{1,4}", 0..5)) {
            let labels = Labels::from_sorted(&pairs);
            let read: BTreeMap<String, String> = labels.pairs().map(|(name, value)| (name.into(), value.into())).collect();
            prop_assert_eq!(&read, &pairs);
            prop_assert_eq!(serde_json::from_str::<BTreeMap<String, String>>(&labels.json).unwrap(), pairs);
        }
    }

    #[test]
    fn order_and_empty_values_make_no_other_series() {
        let labels = Labels::checked(vec![("b", "2"), ("c", ""), (METRIC_NAME, "up"), ("a", "1")]).unwrap();
        assert_eq!((&*labels.metric, &*labels.json), ("up", r#"{"a":"1","b":"2"}"#));
        assert_eq!(Labels::checked(vec![("a", "1")]), Err(InvalidLabels::NoMetric));
        assert_eq!(Labels::checked(vec![("a", "1"), ("a", "")]), Err(InvalidLabels::Repeated("a".into())));
    }
}
