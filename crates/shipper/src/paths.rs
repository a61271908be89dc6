//! Helpers for source paths and destination keys, which are both relative and separated by slashes.

use std::collections::BTreeMap;

/// A view of a sorted map whose keys are paths.
pub(crate) struct Keys<'a, T>(pub &'a BTreeMap<String, T>);

impl<'a, T> Keys<'a, T> {
    pub fn contains(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The keys directly in `dir`. Each subdirectory is skipped with one seek, because it may hold millions of keys.
    pub fn in_dir(&self, dir: &str) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
        let keys = self.0;
        let prefix = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let mut rest = keys.range(prefix.clone()..);
        std::iter::from_fn(move || {
            loop {
                let (key, value) = rest.next()?;
                match key.strip_prefix(&prefix)?.split_once('/') {
                    None => return Some((key, value)),
                    // '0' is the character after '/', so this range starts behind the subdirectory's last key.
                    Some((subdirectory, _)) => rest = keys.range(format!("{prefix}{subdirectory}0")..),
                }
            }
        })
    }
}

/// Splits a path into its directory and its name. The root directory is the empty string.
pub(crate) fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The path of `name` in `dir`, where an empty `dir` is the root.
pub(crate) fn path_in(dir: &str, name: &str) -> String {
    if dir.is_empty() { name.to_owned() } else { format!("{dir}/{name}") }
}

#[cfg(test)]
mod tests {
    use proptest::strategy::Just;

    use super::*;

    proptest::proptest! {
        #[test]
        fn the_keys_in_a_directory_are_those_whose_parent_it_is(
            keys in proptest::collection::btree_map("[a0.]{1,2}(/[a0.]{1,2}){0,2}", Just(()), 0..60),
            dir in "([a0.]{1,2})?",
        ) {
            let expected = keys.keys().filter(|key| split(key).0 == dir);
            proptest::prop_assert!(Keys(&keys).in_dir(&dir).map(|(key, ())| key).eq(expected));
        }
    }
}
