//! Searches applications by the words that a user remembers of them.

use std::cmp::Reverse;

use archive::{Access, Location, layout};

use crate::yarn::{self, YarnRecord, YarnSummary};

/// Words that must all occur, in any letter case.
pub struct SearchWords(Vec<String>);

/// The outcome of [`search_yarn_records`].
pub struct YarnMatches<'a> {
    /// The newest matches with the names of their clusters, newest first. Their summaries are masked.
    pub newest: Vec<(&'a str, YarnRecord)>,
    /// How many applications match in all.
    pub total: usize,
    /// Set if some records could not be read, so that matches may be missing.
    pub failure: Option<archive::Error>,
}

impl SearchWords {
    pub fn new<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        Self(words.map(str::to_lowercase).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether each word occurs in at least one of `texts`.
    pub fn all_occur_in(&self, texts: &[&str]) -> bool {
        let text = texts.join("\n").to_lowercase();
        self.0.iter().all(|word| text.contains(word))
    }
}

/// Searches what YARN reported about the applications of `clusters`, and keeps the newest `limit` matches.
pub async fn search_yarn_records<'a>(
    access: &Access,
    archive: &Location,
    clusters: &'a [String],
    words: &SearchWords,
    limit: usize,
) -> Result<YarnMatches<'a>, archive::Error> {
    let mut matches = YarnMatches { newest: Vec::new(), total: 0, failure: None };
    for cluster in clusters {
        let storage = access.storage(&archive.join(cluster).join(layout::YARN_APPLICATIONS))?;
        let visit = |mut record: YarnRecord| {
            // Masking comes first, because a search that finds a secret would confirm a guess of it.
            record.summary = record.summary.masked();
            if words.all_occur_in(&searched_texts(cluster, &record.summary)) {
                matches.total += 1;
                matches.newest.push((cluster, record));
            }
            // Trimming at twice the limit bounds the memory without a sort for each record.
            if matches.newest.len() / 2 > limit {
                matches.keep_newest(limit);
            }
        };
        let outcome = yarn::read_all(&*storage, visit).await;
        matches.failure = matches.failure.or(outcome.err());
    }
    matches.keep_newest(limit);
    Ok(matches)
}

impl YarnMatches<'_> {
    fn keep_newest(&mut self, limit: usize) {
        self.newest.sort_by_key(|(_, record)| Reverse(record.summary.started_time));
        self.newest.truncate(limit);
    }
}

fn searched_texts<'a>(cluster: &'a str, summary: &'a YarnSummary) -> [&'a str; 8] {
    let YarnSummary { id, user, name, queue, application_type, diagnostics, .. } = summary;
    [cluster, id, user, name, queue, application_type, summary.status(), diagnostics]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_word_may_occur_in_another_text_but_not_across_two() {
        let texts = ["Nightly Report", "FAILED"];
        for (query, expected) in [("failed NIGHT", true), ("", true), ("failed daily", false), ("reportfailed", false)]
        {
            assert_eq!(SearchWords::new(query.split_whitespace()).all_occur_in(&texts), expected, "{query}");
        }
    }
}
