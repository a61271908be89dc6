//! Prepares a query's text for the parser, which knows no arithmetic in durations and no limit on depth.
//!
//! A duration such as the one in `[5m * 2]` is itself a scalar expression. So the same parser reads it apart, and its
//! value takes its place in the text.

use std::panic::catch_unwind;
use std::sync::LazyLock;

use promql_parser::parser::Expr;
use regex::Regex;

use crate::binary::Operator;
use crate::error::{Error, Result};
use crate::steps::{Steps, seconds};

/// The parser and the evaluator recurse as deep as the tree, which has at most one level for each of these.
const MAX_OPERATORS: usize = 2000;
/// Prometheus keeps a duration in 63 bits of nanoseconds, which is 292 years.
const MAX_SECONDS: f64 = 9.2e9;

/// Splits a query into comments, strings, words and single characters.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?s)#[^\n]*|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|[a-zA-Z_][a-zA-Z0-9_]*|[0-9.][0-9a-zA-Z.]*|\s+|."#,
    )
    .expect("the pattern is valid")
});

/// The units of a duration in the order in which they must stand, each with its seconds.
const UNITS: [(&str, f64); 7] =
    [("y", 31_536_000.0), ("w", 604_800.0), ("d", 86_400.0), ("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 0.001)];

/// Parses a duration such as `1h30m`, or a number of seconds, into milliseconds.
///
/// The parser's own function refuses zero, and takes a count above 32 bits for zero.
pub fn parse_duration(text: &str) -> Option<i64> {
    let value_s = text.trim().parse().ok().or_else(|| with_units(text.trim()))?;
    (0.0..MAX_SECONDS).contains(&value_s).then(|| (value_s * 1000.0).round() as i64)
}

fn with_units(mut text: &str) -> Option<f64> {
    let mut units = UNITS.iter();
    let mut total_s = None;
    while !text.is_empty() {
        let (count, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
        let unit;
        (unit, text) = rest.split_at(rest.find(|letter: char| letter.is_ascii_digit()).unwrap_or(rest.len()));
        *total_s.get_or_insert(0.0) += count.parse::<f64>().ok()? * units.find(|(name, _)| *name == unit)?.1;
    }
    total_s
}

/// Returns `query` with each range, subquery step and offset as a plain duration.
pub(crate) fn fold_durations(query: &str, steps: Steps) -> Result<String> {
    let tokens: Vec<&str> = TOKEN.find_iter(query).map(|token| token.as_str()).collect();
    let is_operator = |token: &&&str| {
        ["(", "[", "+", "-", "*", "/", "%", "^", "<", ">", "=", "and", "or", "unless", "atan2"]
            .iter()
            .any(|operator| token.eq_ignore_ascii_case(operator))
    };
    if tokens.iter().filter(is_operator).count() > MAX_OPERATORS {
        return Err(Error::Invalid(format!("the query has more than {MAX_OPERATORS} operators and brackets")));
    }
    let mut folded = String::new();
    let mut rest = &tokens[..];
    while let Some(token) = rest.split_off_first() {
        folded.push_str(token);
        if *token == "["
            && let Some(len) = rest.iter().position(|token| *token == "]")
        {
            let parts = rest[..len].split(|token| *token == ":").map(|part| fold_range(part, steps));
            folded.push_str(&parts.collect::<Result<Vec<_>>>()?.join(":"));
            rest = &rest[len..];
        } else if token.eq_ignore_ascii_case("offset")
            && let Some(len) = offset_len(rest)
            // `offset` may also be the name of a metric or a label, and then no duration follows it.
            && let Ok(ms) = milliseconds(&rest[..len], steps)
        {
            folded.extend([" ", &spell(ms)]);
            rest = &rest[len..];
        }
    }
    Ok(folded)
}

fn fold_range(tokens: &[&str], steps: Steps) -> Result<String> {
    if tokens.iter().all(|token| token.trim().is_empty()) {
        return Ok(String::new());
    }
    match milliseconds(tokens, steps)? {
        ..=0 => Err(Error::Invalid("duration must be greater than 0".into())),
        ms => Ok(spell(ms)),
    }
}

fn spell(ms: i64) -> String {
    const DAY_MS: i64 = 86_400_000;
    match ms {
        0 => "0".to_owned(),
        _ => format!("{}{}d{}ms", if ms < 0 { "-" } else { "" }, ms.abs() / DAY_MS, ms.abs() % DAY_MS),
    }
}

/// The number of tokens in an offset: a sign, and then a number, a call or an expression in parentheses.
fn offset_len(tokens: &[&str]) -> Option<usize> {
    let start = tokens.iter().position(|token| !["", "+", "-"].contains(&token.trim()))?;
    if tokens[start].starts_with(|letter: char| letter.is_ascii_digit() || letter == '.') {
        return Some(start + 1);
    }
    let mut depth = 0;
    let end = tokens[start..].iter().position(|token| {
        depth += i32::from(*token == "(") - i32::from(*token == ")");
        *token == ")" && depth == 0
    });
    Some(start + end? + 1)
}

fn milliseconds(tokens: &[&str], steps: Steps) -> Result<i64> {
    let invalid = || Error::Invalid(format!("{:.100} is not a duration, such as 5m", tokens.concat().trim()));
    let in_seconds =
        |token: &&str| with_units(token).map_or_else(|| token.to_lowercase(), |seconds| seconds.to_string());
    let text: String = tokens.iter().map(in_seconds).collect();
    // The usual case needs no run of the parser.
    let computed = || value_of(&catch_unwind(|| promql_parser::parser::parse(&text)).ok()?.ok()?, steps);
    let value_s: f64 = text.trim().parse().ok().or_else(computed).ok_or_else(invalid)?;
    if value_s.abs() < MAX_SECONDS { Ok((value_s * 1000.0).round() as i64) } else { Err(invalid()) }
}

fn value_of(expr: &Expr, steps: Steps) -> Option<f64> {
    let value = |expr| value_of(expr, steps);
    match expr {
        Expr::NumberLiteral(number) => Some(number.val),
        Expr::Paren(inner) => value(&inner.expr),
        Expr::Unary(negated) => Some(-value(&negated.expr)?),
        Expr::Binary(binary) => Operator::of(binary)?.apply(value(&binary.lhs)?, value(&binary.rhs)?),
        Expr::Call(call) => match (call.func.name, &call.args.args[..]) {
            ("step", []) => Some(seconds(steps.interval_ms)),
            ("range", []) => Some(seconds(steps.last_ms() - steps.start_ms)),
            ("min_of", [a, b]) => Some(value(a)?.min(value(b)?)),
            ("max_of", [a, b]) => Some(value(a)?.max(value(b)?)),
            _ => None,
        },
        _ => None,
    }
}
