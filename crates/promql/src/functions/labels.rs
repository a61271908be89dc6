//! The functions that make labels.

use promql_parser::label::MatchOp;
use promql_parser::parser::{Expr, MatrixSelector};
use regex::Regex;
use samples::{Labels, METRIC_NAME};

use crate::error::{Error, Result};
use crate::evaluator::{Evaluator, text_of};
use crate::steps::Steps;
use crate::vector::Vector;

impl<'a> Evaluator<'a> {
    pub(super) fn label_replace(&self, vector: &Expr, texts: &[&Expr], steps: Steps) -> Result<Vector<'a>> {
        let [target, replacement, source, pattern] = all_texts(texts)?[..] else {
            return Err(Error::Invalid("label_replace takes five arguments".into()));
        };
        let pattern = Regex::new(&format!("^(?s:{pattern})$"))
            .map_err(|_| Error::Execution(format!("invalid regular expression in label_replace(): {pattern}")))?;
        self.relabel(vector, target, steps, |labels, max_len| {
            let source = labels.get(source);
            let Some(groups) = pattern.captures(&source) else { return Ok(None) };
            require_room(replacement.matches('$').count() * source.len(), max_len)?;
            let mut value = String::new();
            groups.expand(replacement, &mut value);
            Ok(Some(value))
        })
    }

    pub(super) fn label_join(&self, vector: &Expr, texts: &[&Expr], steps: Steps) -> Result<Vector<'a>> {
        let [target, separator, ref sources @ ..] = all_texts(texts)?[..] else {
            return Err(Error::Invalid("label_join takes at least three arguments".into()));
        };
        sources.iter().try_for_each(|source| require_name(source))?;
        self.relabel(vector, target, steps, |labels, max_len| {
            let values: Vec<_> = sources.iter().map(|source| labels.get(source)).collect();
            require_room(values.iter().map(|value| value.len() + separator.len()).sum(), max_len)?;
            Ok(Some(values.join(separator)))
        })
    }

    /// Sets `target` in each series for which `value_of` gives a value. That is told how long the value may be.
    fn relabel(
        &self,
        vector: &Expr,
        target: &str,
        steps: Steps,
        value_of: impl Fn(&Labels, usize) -> Result<Option<String>>,
    ) -> Result<Vector<'a>> {
        require_name(target)?;
        let mut result = Vector::new(self.limits);
        for mut series in self.vector(vector, steps)?.drain() {
            if let Some(value) = value_of(&series.labels, self.limits.unused_bytes() / 4)? {
                series.labels = series.labels.with(target, &value);
                series.drops_name &= target != METRIC_NAME;
            }
            result.push(series)?;
        }
        Ok(result)
    }
}

/// The labels that a selector pins to one value, which `absent` gives its result.
pub(super) fn labels_of_absent(expr: &Expr) -> Labels {
    let (Expr::VectorSelector(selector) | Expr::MatrixSelector(MatrixSelector { vs: selector, .. })) = expr else {
        return Labels::default();
    };
    let mut labels = Labels::default();
    let mut pinned = Vec::new();
    for matcher in selector.matchers.matchers.iter().filter(|matcher| matcher.name != METRIC_NAME) {
        let pins = matches!(matcher.op, MatchOp::Equal) && !pinned.contains(&&matcher.name);
        pinned.extend(pins.then_some(&matcher.name));
        labels = labels.with(&matcher.name, if pins { &matcher.value } else { "" });
    }
    labels
}

fn all_texts<'e>(exprs: &[&'e Expr]) -> Result<Vec<&'e str>> {
    exprs.iter().map(|expr| text_of(expr)).collect()
}

fn require_name(label: &str) -> Result<()> {
    if label.is_empty() { Err(Error::Execution("invalid label name \"\"".into())) } else { Ok(()) }
}

/// A short query can multiply a label's length, so the room is checked before the text is built.
fn require_room(len: usize, max_len: usize) -> Result<()> {
    if len > max_len { Err(Error::Memory) } else { Ok(()) }
}
