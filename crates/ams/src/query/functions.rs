//! The functions that a query can apply, as suffixes of a metric's name such as `._rate._avg`, or as parameters.

use series::{Change, Statistic};

/// What each function suffix starts with.
pub(super) const SUFFIX_MARK: &str = "._";
pub(super) const STATISTICS: [(&str, Statistic); 4] =
    [("avg", Statistic::Mean), ("min", Statistic::Min), ("max", Statistic::Max), ("sum", Statistic::Sum)];
const CHANGES: [(&str, Change); 2] = [("rate", Change::Rate), ("diff", Change::Diff)];
/// AMS accepts these suffixes, and they do nothing.
const WITHOUT_EFFECT: [&str; 2] = ["value", "none"];

/// The functions in the suffixes of one name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Functions {
    pub change: Option<Change>,
    pub statistic: Option<Statistic>,
}

/// The parameters `topN`, `topNFunction` and `isBottomN`.
#[derive(Debug, Clone, Copy)]
pub(super) struct TopN {
    pub count: usize,
    pub by: Statistic,
    pub is_bottom: bool,
}

impl Functions {
    /// Returns `None` if no suffix is a function. An unknown suffix beside a known one is dropped.
    pub fn parse(suffixes: &str) -> Option<Self> {
        let mut functions = Self::default();
        let mut has_known = false;
        for word in suffixes.split(SUFFIX_MARK).skip(1).map(str::to_ascii_lowercase) {
            let change = CHANGES.iter().find(|(name, _)| *name == word).map(|(_, change)| *change);
            let statistic = STATISTICS.iter().find(|(name, _)| *name == word).map(|(_, statistic)| *statistic);
            has_known |= change.is_some() || statistic.is_some() || WITHOUT_EFFECT.contains(&word.as_str());
            functions = Self { change: change.or(functions.change), statistic: statistic.or(functions.statistic) };
        }
        has_known.then_some(functions)
    }

    /// The suffixes for a name in the reply. AMS puts the change first, whatever the order in the request.
    pub fn suffix(self) -> String {
        let change = CHANGES.iter().find(|(_, change)| Some(*change) == self.change).map(|(name, _)| *name);
        change.into_iter().chain(self.statistic.map(statistic_name)).flat_map(|name| [SUFFIX_MARK, name]).collect()
    }
}

pub(super) fn statistic_name(statistic: Statistic) -> &'static str {
    STATISTICS.iter().find(|(_, known)| *known == statistic).map_or("", |(name, _)| name)
}
