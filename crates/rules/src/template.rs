//! Expands the Go templates in an alert's labels and annotations, with the usual ones of Prometheus's functions.

use std::collections::HashMap;

use chrono::DateTime;
use gtmpl_ng::{Context, Func, FuncError, Template, Value};
use samples::Labels;

const VARIABLES: &str =
    "{{$labels := .Labels}}{{$value := .Value}}{{$externalLabels := .ExternalLabels}}{{$externalURL := .ExternalURL}}";

const FUNCTIONS: [(&str, Func); 8] = [
    ("humanize", |values| of_number(values, |number| with_prefix(number, 1000.0, "kMGTPEZY", ""))),
    ("humanize1024", |values| of_number(values, |number| with_prefix(number, 1024.0, "kMGTPEZY", "i"))),
    ("humanizeDuration", |values| of_number(values, duration)),
    ("humanizePercentage", |values| of_number(values, |number| format!("{}%", four_digits(number * 100.0)))),
    ("humanizeTimestamp", |values| of_number(values, timestamp)),
    ("stripPort", |values| of_text(values, |text| text.rsplit_once(':').map_or(text, |(host, _)| host).to_owned())),
    ("toLower", |values| of_text(values, str::to_lowercase)),
    ("toUpper", |values| of_text(values, str::to_uppercase)),
];

pub(crate) fn parse(text: &str) -> Result<Template, String> {
    let mut template = Template::default();
    template.add_funcs(&FUNCTIONS);
    template.parse(format!("{VARIABLES}{text}")).map_err(|error| first_line(&error))?;
    Ok(template)
}

/// A template that fails must not hold its alert back, so the failure becomes its text.
pub(crate) fn expand(text: &str, labels: &Labels, value: f64) -> String {
    if !text.contains("{{") {
        return text.to_owned();
    }
    let labels = labels.pairs().map(|(name, value)| (name.into_owned(), Value::from(value.into_owned()))).collect();
    let fields = [
        ("Labels", Value::Map(labels)),
        ("Value", value.into()),
        ("ExternalLabels", Value::Map(HashMap::new())),
        ("ExternalURL", "".into()),
    ];
    let data = Context::from(Value::Object(fields.map(|(name, value)| (name.to_owned(), value)).into()));
    let expanded = parse(text).and_then(|template| template.render(&data).map_err(|error| first_line(&error)));
    // In Prometheus a label that is missing is empty.
    expanded.map_or_else(|cause| format!("<error expanding template: {cause}>"), |text| text.replace("<no value>", ""))
}

fn first_line(error: &impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

fn of_text(values: &[Value], change: fn(&str) -> String) -> Result<Value, FuncError> {
    let [value] = values else { return Err(FuncError::UnableToConvertFromValue) };
    Ok(change(&value.to_string()).into())
}

fn of_number(values: &[Value], describe: fn(f64) -> String) -> Result<Value, FuncError> {
    let number: Option<f64> = values.first().and_then(|value| value.to_string().parse().ok());
    let number = number.ok_or(FuncError::UnableToConvertFromValue)?;
    Ok(if number.is_finite() { describe(number) } else { promql::plain_number(number) }.into())
}

fn four_digits(number: f64) -> f64 {
    format!("{number:.3e}").parse().unwrap_or(number)
}

/// Scales a number to the nearest of the large `prefixes`. With a base of 1000, a small number gets a small prefix.
fn with_prefix(mut number: f64, base: f64, prefixes: &str, suffix: &str) -> String {
    let mut unit = String::new();
    for prefix in prefixes.chars() {
        if number.abs() >= base {
            (number, unit) = (number / base, format!("{prefix}{suffix}"));
        }
    }
    for prefix in "munpfazy".chars().filter(|_| suffix.is_empty()) {
        if number != 0.0 && number.abs() < 1.0 {
            (number, unit) = (number * base, prefix.into());
        }
    }
    format!("{}{unit}", four_digits(number))
}

fn duration(seconds: f64) -> String {
    let whole = seconds.abs() as i64;
    if whole < 60 {
        return format!("{}s", with_prefix(seconds, 1000.0, "", ""));
    }
    let parts = [(whole / 86_400, 'd'), (whole / 3600 % 24, 'h'), (whole / 60 % 60, 'm'), (whole % 60, 's')];
    let parts = parts.into_iter().skip_while(|(count, _)| *count == 0).map(|(count, unit)| format!("{count}{unit}"));
    format!("{}{}", if seconds < 0.0 { "-" } else { "" }, parts.collect::<Vec<_>>().join(" "))
}

fn timestamp(seconds: f64) -> String {
    let time = DateTime::from_timestamp_millis((seconds * 1000.0) as i64);
    time.map_or_else(|| seconds.to_string(), |time| time.format("%F %T%.f +0000 UTC").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn templates_give_what_prometheus_gives() {
        let labels = Labels::from_sorted([("instance", "{{h1}}:9100")]);
        let cases = [
            ("{{ $labels.instance | stripPort }}{{ $labels.none }} at {{ $value }}", 0.25, "{{h1}} at 0.25"),
            ("{{ $value | humanize }} {{ $value | humanize1024 }}B", 1_234_567.0, "1.235M 1.177MiB"),
            ("{{ $value | humanizePercentage }} {{ .Value | humanizeDuration }}", 0.125, "12.5% 125ms"),
            ("{{ humanizeDuration $value }}", 3725.0, "1h 2m 5s"),
            (r#"{{ if gt $value 1.0 }}{{ printf "%.1f" $value }}{{ end }}"#, 7.0, "7.0"),
        ];
        for (text, value, expected) in cases {
            assert_eq!(expand(text, &labels, value), expected);
        }
    }
}
