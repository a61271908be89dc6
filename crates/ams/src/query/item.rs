//! The items of `metricNames`: a name or pattern, and function suffixes.

use series::{Change, Statistic};

use super::{STATISTICS, name_of};
use crate::Failure;

const MARK: &str = "._";
const CHANGES: [(&str, Change); 2] = [("rate", Change::Rate), ("diff", Change::Diff)];
const WITHOUT_EFFECT: [&str; 2] = ["value", "none"];
/// The most commas in one name.
const MAX_COMMAS: usize = 8;

#[derive(Debug, PartialEq)]
pub(super) struct Item<'a> {
    pub name: &'a str,
    pub functions: Functions,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Functions {
    pub change: Option<Change>,
    pub statistic: Option<Statistic>,
}

/// Real names hold commas and `._`, for which AMS has no escape. So a reading that gives a name
/// that `exists` wins.
pub(super) fn parse(list: &str, exists: impl Fn(&str) -> bool) -> Result<Vec<Item<'_>>, Failure> {
    let (mut items, mut rest) = (Vec::new(), list);
    while !rest.is_empty() {
        let ends: Vec<usize> =
            rest.match_indices(',').map(|(at, _)| at).chain([rest.len()]).take(MAX_COMMAS + 1).collect();
        let known = ends.iter().rev().find_map(|&end| Some((end, known_item(&rest[..end], &exists)?)));
        let end = known.as_ref().map_or(ends[0], |(end, _)| *end);
        match known {
            Some((_, item)) => items.push(item),
            None if rest[..end].trim().is_empty() => {}
            None => items.push(plain_item(&rest[..end])?),
        }
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    Ok(items)
}

fn known_item(text: &str, exists: impl Fn(&str) -> bool) -> Option<Item<'_>> {
    let cuts = text.rmatch_indices(MARK).map(|(at, _)| at).take(2).filter(|at| !text[*at..].contains(','));
    let readings = cuts.filter_map(|at| Some(Item { name: &text[..at], functions: Functions::parse(&text[at..])? }));
    [Item { name: text, functions: Functions::default() }].into_iter().chain(readings).find(|item| exists(item.name))
}

/// As AMS reads it, except that a pattern keeps the parts before its first function.
fn plain_item(text: &str) -> Result<Item<'_>, Failure> {
    if text.matches(MARK).count() > 2 && !text.contains('%') {
        return Err(Failure::BadRequest(format!("{text:.200} has more than two function suffixes")));
    }
    let starts_a_function = |at: &usize| {
        let part = text[at + MARK.len()..].split(MARK).next().unwrap_or_default();
        !text.contains('%') || part == "undefined" || Functions::parse(&format!("{MARK}{part}")).is_some()
    };
    let cut = text.match_indices(MARK).map(|(at, _)| at).find(starts_a_function);
    let item = cut.and_then(|at| Some(Item { name: &text[..at], functions: Functions::parse(&text[at..])? }));
    Ok(item.unwrap_or(Item { name: text, functions: Functions::default() }))
}

impl Functions {
    /// `None` if no part is a function. An unknown part beside a known one is dropped.
    fn parse(suffixes: &str) -> Option<Self> {
        let (mut functions, mut is_known) = (Self::default(), false);
        for part in suffixes.split(MARK).skip(1).map(str::to_ascii_lowercase) {
            let change = CHANGES.iter().find(|(name, _)| *name == part).map(|(_, change)| *change);
            let statistic = STATISTICS.iter().find(|(name, _)| *name == part).map(|(_, statistic)| *statistic);
            is_known |= change.is_some() || statistic.is_some() || WITHOUT_EFFECT.contains(&part.as_str());
            functions = Self { change: change.or(functions.change), statistic: statistic.or(functions.statistic) };
        }
        is_known.then_some(functions)
    }

    /// As a reply has them: the change first, whatever the order in the request.
    pub fn suffix(self) -> String {
        let change = CHANGES.iter().find(|(_, change)| Some(*change) == self.change).map(|(name, _)| *name);
        change.into_iter().chain(self.statistic.map(name_of)).flat_map(|name| [MARK, name]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_suffixes_are_told_apart() {
        let exists = |name: &str| ["m", "a,b c", "topic.__offsets.count", "x._max"].contains(&name);
        for (list, expected) in [
            ("m._AVG._rate", "m|._rate._avg"),
            ("m._min,,m._max, ", "m|._min m|._max"),
            ("n._value,n._avg._undefined,n._other._max,n._min._sum", "n| n|._avg n|._max n|._sum"),
            ("n._other, n", "n._other|  n|"),
            ("m,a,b c._diff,a", "m| a,b c|._diff a|"),
            ("topic.__offsets.count._rate._sum", "topic.__offsets.count|._rate._sum"),
            ("topic.__offsets.%._rate._sum", "topic.__offsets.%|._rate._sum"),
            ("x._max,x._max._min", "x._max| x._max|._min"),
        ] {
            let items = parse(list, exists).unwrap();
            let read: Vec<_> = items.iter().map(|item| format!("{}|{}", item.name, item.functions.suffix())).collect();
            assert_eq!(read.join(" "), expected);
        }
        assert!(parse("m._avg._rate._max", exists).is_err());
    }
}
