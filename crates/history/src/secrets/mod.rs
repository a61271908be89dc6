//! Finds secrets in text and masks them. Event logs are masked as they are parsed, so that no page, API, table or
//! index can hold a secret. The commands' output and howdah's own log pass through [`mask`] too.
//!
//! Each kind of evidence has its own module, which adds the byte ranges of the secrets that it finds to a list.
//! Every search moves forward and looks only a bounded distance ahead, so the time is linear in the text's length.
//!
//! Stored indexes hold masked text and are not masked again. So a change of any rule here needs a new version of
//! them, and a test in `catalog::versions` fails until it has one.

mod addresses;
mod commands;
mod escapes;
mod json;
mod names;
mod notations;
mod prose;
mod scan;
mod shapes;
mod text;
mod values;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

use escapes::Unescaped;
pub use json::mask_json;
pub use text::{Properties, Redacted};

/// What takes the place of a secret. Spark writes the same.
const MASK: &str = "*********(redacted)";
/// How many layers of escaping or encoding are undone, as in a URL inside a URL inside JSON.
const MAX_LAYERS: usize = 3;

/// Replaces each secret in `text` with `*********(redacted)`.
///
/// The text may have many lines. Cut a long one at line ends and into large pieces, because a private key is known
/// only by its first or its last line.
pub fn mask(text: &str) -> Cow<'_, str> {
    let mut secrets = find(text.as_bytes(), MAX_LAYERS);
    if secrets.is_empty() {
        return Cow::Borrowed(text);
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::with_capacity(text.len());
    let mut masked_until = None;
    for secret in secrets {
        let start = text.floor_char_boundary(secret.start);
        // Secrets that touch or overlap share one mask.
        if masked_until.is_none_or(|until| start > until) {
            masked.push_str(&text[masked_until.unwrap_or(0)..start]);
            masked.push_str(MASK);
        }
        masked_until = masked_until.max(Some(text.ceil_char_boundary(secret.end)));
    }
    masked.push_str(&text[masked_until.unwrap_or(0)..]);
    Cow::Owned(masked)
}

/// Returns the ranges of the secrets in `text`, in any order. They may overlap.
fn find(text: &[u8], layers_left: usize) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    notations::find(text, &mut secrets);
    addresses::find(text, &mut secrets);
    commands::find(text, &mut secrets);
    shapes::find(text, &mut secrets);
    secrets.retain(|secret| !secret.is_empty() && text[secret.clone()] != *MASK.as_bytes());
    if layers_left > 0
        && let Some(unescaped) = Unescaped::of(text)
    {
        let inner = find(&unescaped.text, layers_left - 1);
        secrets.extend(inner.into_iter().map(|secret| unescaped.original_range(secret)));
    }
    secrets
}
