//! Finding apps, metrics and hosts by name or by pattern. There is one look-up, for every endpoint.

use regex::{Regex, RegexBuilder};
use series::{HOST_APP, Metadata, Metric, Name, SeriesIndex};

use crate::{Failure, Rules};

/// The metric that counts an app's hosts.
pub const LIVE_HOSTS: &str = "live_hosts";

/// A name, or a pattern of SQL's `LIKE`: `%` is any run, `_` any character, and `\` escapes.
pub(crate) struct Matcher {
    /// What every match starts with.
    prefix: String,
    pattern: Option<Regex>,
}

impl Matcher {
    /// A name without `%` is literal.
    pub fn new(text: &str) -> Result<Self, Failure> {
        if text.contains('%') { Self::like(text, false) } else { Ok(Self::literal(text)) }
    }

    pub fn any() -> Self {
        Self { prefix: String::new(), pattern: Regex::new("").ok() }
    }

    pub fn literal(name: &str) -> Self {
        Self { prefix: name.to_owned(), pattern: None }
    }

    pub fn like(text: &str, ignores_case: bool) -> Result<Self, Failure> {
        let (mut pattern, mut prefix, mut is_fixed) = (String::from("(?s)^"), String::new(), !ignores_case);
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            is_fixed &= !matches!(character, '%' | '_');
            match character {
                '%' => pattern.push_str(".*"),
                '_' => pattern.push('.'),
                _ => {
                    let literal = if character == '\\' { characters.next().unwrap_or('\\') } else { character };
                    pattern.push_str(&regex::escape(&literal.to_string()));
                    prefix.extend(is_fixed.then_some(literal));
                }
            }
        }
        let built = RegexBuilder::new(&format!("{pattern}$")).case_insensitive(ignores_case).build();
        Ok(Self { prefix, pattern: Some(built.map_err(|_| Failure::BadRequest("a pattern is too long".into()))?) })
    }

    pub fn matches(&self, name: &str) -> bool {
        self.pattern.as_ref().map_or(name == self.prefix, |pattern| pattern.is_match(name))
    }

    /// The metrics of `app` whose names match.
    pub fn metrics<'a>(
        &self,
        directory: &'a SeriesIndex,
        app: &Name,
    ) -> impl Iterator<Item = (&'a Metric, &'a Metadata)> {
        let may_match =
            |name: &str| if self.pattern.is_some() { name.starts_with(&self.prefix) } else { name == self.prefix };
        let candidates =
            directory.metrics_from(app, &self.prefix).take_while(move |(metric, _)| may_match(&metric.name));
        candidates.filter(|(metric, _)| self.matches(&metric.name))
    }
}

/// The apps that `asked` means: all for none, else those that match as written, else in any letter case.
pub(crate) fn apps(directory: &SeriesIndex, asked: Option<&str>) -> Result<Vec<Name>, Failure> {
    let Some(asked) = asked else { return Ok(directory.apps().cloned().collect()) };
    let matching = |matcher: Matcher| directory.apps().filter(|app| matcher.matches(app)).cloned().collect::<Vec<_>>();
    let as_written = matching(Matcher::new(asked)?);
    Ok(match (as_written.is_empty(), asked.contains('%')) {
        (false, _) => as_written,
        (true, true) => matching(Matcher::like(asked, true)?),
        (true, false) => directory.apps().filter(|app| app.to_lowercase() == asked.to_lowercase()).cloned().collect(),
    })
}

/// Whether a sender has reported a metric of this name, which then wins over one that is derived.
pub(crate) fn is_reported(directory: &SeriesIndex, app: &Name, name: &str) -> bool {
    directory.metrics_from(app, name).next().is_some_and(|(metric, _)| *metric.name == *name)
}

/// The metrics of `HOST` that match, and that are also served as `app`'s, over the hosts that run it.
pub(crate) fn host_metrics_of<'a>(
    directory: &'a SeriesIndex,
    rules: &Rules,
    app: &Name,
    matcher: &Matcher,
) -> Vec<(&'a Metric, &'a Metadata)> {
    let host_app = Name::from(HOST_APP);
    let is_served = *app != host_app && rules.host_metric_apps.iter().any(|named| named.eq_ignore_ascii_case(app));
    let metrics = is_served.then(|| matcher.metrics(directory, &host_app)).into_iter().flatten();
    metrics.filter(|(metric, _)| !is_reported(directory, app, &metric.name)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn is_like(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            ([], _) => text.is_empty(),
            (['%', rest @ ..], _) => (0..=text.len()).any(|skipped| is_like(rest, &text[skipped..])),
            (['_', rest @ ..], [_, more @ ..]) => is_like(rest, more),
            (['\\', wanted, rest @ ..] | [wanted, rest @ ..], [found, more @ ..]) => {
                wanted == found && is_like(rest, more)
            }
            (_, []) => false,
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(2000))]

        #[test]
        fn a_pattern_is_like_and_nothing_else(pattern in r"[a(\[*.%_\\日]{0,5}", text in r"[a(\[*.%_\\日]{0,4}") {
            let [wanted, found] = [&pattern, &text].map(|text| text.chars().collect::<Vec<_>>());
            let matcher = Matcher::like(&pattern, false)?;
            prop_assert_eq!(matcher.matches(&text), is_like(&wanted, &found));
            prop_assert!(!matcher.matches(&text) || text.starts_with(&matcher.prefix));
        }
    }
}
