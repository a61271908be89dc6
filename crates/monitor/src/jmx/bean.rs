//! A bean in the reply of a `/jmx` page.

use serde_json::{Map, Value};

/// A bean's attributes. The attribute `name` holds its object name, such as `Hadoop:service=HBase,name=Master`.
pub(super) type Bean = Map<String, Value>;

/// Returns an attribute that is a string, and an empty string for any other.
pub(super) fn text<'a>(bean: &'a Bean, attribute: &str) -> &'a str {
    bean.get(attribute).and_then(Value::as_str).unwrap_or_default()
}

/// Iterates over the keys and values in a bean's object name, such as `service` and `HBase`.
pub(super) fn properties(bean: &Bean) -> impl Iterator<Item = (&str, &str)> {
    let list = text(bean, "name").split_once(':').unwrap_or_default().1;
    list.split(',').filter_map(|property| property.split_once('='))
}

/// Returns the value of `key` in a bean's object name.
pub(super) fn property<'a>(bean: &'a Bean, key: &str) -> Option<&'a str> {
    properties(bean).find_map(|(own, value)| (own == key).then_some(value))
}
