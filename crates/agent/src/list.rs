//! Short lists that keep their order and hold each item once.

/// Appends `item` unless the list already contains it.
pub fn push_unique<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
