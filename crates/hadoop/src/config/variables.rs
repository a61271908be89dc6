//! Expands `${name}`, `${env.NAME}`, `${env.NAME:-default}` and `${env.NAME-default}` in values.

/// Hadoop's own bound on substitutions in one value.
const MAX_SUBSTITUTIONS: usize = 20;

type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Substitutes variables from left to right, innermost first. Returns `None` if they refer to each other in a circle.
///
/// Like Hadoop, this stops at the first variable that has no value, and leaves the rest as it is written.
pub(super) fn expand(value: &str, setting: Lookup, environment: Lookup) -> Option<String> {
    let mut value = value.to_owned();
    for _ in 0..MAX_SUBSTITUTIONS {
        let Some((start, name)) = first_variable(&value) else {
            return Some(value);
        };
        let written = start..start + name.len() + "${}".len();
        match resolve(name, setting, environment) {
            Some(text) if !text.contains(&value[written.clone()]) => value.replace_range(written, &text),
            _ => return Some(value),
        }
    }
    None
}

/// Returns the position and the name of the first `${name}` that has no other variable inside it.
fn first_variable(value: &str) -> Option<(usize, &str)> {
    value.match_indices("${").find_map(|(start, _)| {
        let rest = &value[start + 2..];
        let end = rest.find(['}', '$', ' '])?;
        (end > 0 && rest[end..].starts_with('}')).then(|| (start, &rest[..end]))
    })
}

fn resolve(name: &str, setting: Lookup, environment: Lookup) -> Option<String> {
    let overriding = match name.strip_prefix("env.") {
        Some(expression) => from_environment(expression, environment),
        // These are the two Java system properties that site files commonly use.
        None if name == "user.name" => environment("USER"),
        None if name == "user.home" => environment("HOME"),
        None => None,
    };
    overriding.or_else(|| setting(name))
}

/// Evaluates `NAME`, `NAME-default` or `NAME:-default`. As in a shell, the last form also replaces an empty value.
fn from_environment(expression: &str, environment: Lookup) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else {
        return environment(expression);
    };
    let value = match name.strip_suffix(':') {
        Some(name) => environment(name).filter(|value| !value.is_empty()),
        None => environment(name),
    };
    value.or_else(|| Some(default.to_owned()))
}
