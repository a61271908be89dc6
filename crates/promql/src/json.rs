//! Writes answers as the `data` of a reply of Prometheus's HTTP API.
//!
//! A reply is mostly numbers in strings, so it is written straight into its buffer.

use samples::{Labels, Sample};

use crate::error::{Error, Result};
use crate::math::plain_number;
use crate::query::Answer;
use crate::steps::Steps;

/// Appends `answer` to `out`, and fails if that makes `out` longer than `max_len`.
pub fn write_answer(out: &mut Vec<u8>, answer: Answer, steps: Steps, max_len: usize) -> Result<()> {
    let is_instant = steps.interval_ms == 0;
    let kind = match &answer {
        Answer::Vector(_) if is_instant => "vector",
        Answer::Vector(_) | Answer::Matrix(_) => "matrix",
        Answer::Scalar(_) => "scalar",
        Answer::Text(_) => "string",
    };
    out.extend_from_slice(format!(r#"{{"resultType":"{kind}","result":"#).as_bytes());
    let write_series = |out: &mut Vec<u8>, labels: &Labels, write_values: &dyn Fn(&mut Vec<u8>)| {
        out.extend_from_slice(br#"{"metric":"#);
        write_labels(out, labels);
        out.extend_from_slice(if kind == "vector" { br#","value":"# } else { br#","values":"# });
        write_values(out);
        out.push(b'}');
        if out.len() > max_len { Err(Error::Memory) } else { Ok(()) }
    };
    match answer {
        Answer::Scalar(value) => write_sample(out, Sample { time_ms: steps.start_ms, value }),
        Answer::Text(text) => {
            out.push(b'[');
            write_time(out, steps.start_ms);
            out.extend_from_slice(format!(",{}]", serde_json::Value::from(text)).as_bytes());
        }
        Answer::Vector(all) => write_list(out, all, |out, series| {
            write_series(out, &series.labels, &|out| match series.samples(steps).next().filter(|_| is_instant) {
                Some(only) => write_sample(out, only),
                None => write_samples(out, series.samples(steps)),
            })
        })?,
        Answer::Matrix(all) => write_list(out, all, |out, series| {
            write_series(out, &series.labels, &|out| write_samples(out, series.samples.iter().copied()))
        })?,
    }
    out.push(b'}');
    Ok(())
}

/// Appends a JSON array, with each item as `write` writes it.
pub fn write_list<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut Vec<u8>, T) -> Result<()>,
) -> Result<()> {
    out.push(b'[');
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(out, item)?;
    }
    out.push(b']');
    Ok(())
}

/// Appends a JSON object with all labels, the metric's name among them.
pub fn write_labels(out: &mut Vec<u8>, labels: &Labels) {
    let json = labels.json.as_bytes();
    if labels.metric.is_empty() {
        return out.extend_from_slice(json);
    }
    out.extend_from_slice(br#"{"__name__":"#);
    serde_json::to_writer(&mut *out, &*labels.metric).ok();
    out.extend((json != b"{}").then_some(b','));
    out.extend_from_slice(&json[1..]);
}

fn write_samples(out: &mut Vec<u8>, samples: impl Iterator<Item = Sample>) {
    let write = |out: &mut Vec<u8>, sample| {
        write_sample(out, sample);
        Ok(())
    };
    write_list(out, samples, write).ok();
}

#[inline]
fn write_sample(out: &mut Vec<u8>, Sample { time_ms, value }: Sample) {
    out.push(b'[');
    write_time(out, time_ms);
    out.extend_from_slice(b",\"");
    write_value(out, value);
    out.extend_from_slice(b"\"]");
}

#[inline]
fn write_time(out: &mut Vec<u8>, time_ms: i64) {
    if time_ms % 1000 == 0 {
        out.extend_from_slice(itoa::Buffer::new().format(time_ms / 1000).as_bytes());
    } else {
        write_value(out, time_ms as f64 / 1000.0);
    }
}

/// Prometheus uses an exponent below a millionth and from 1e21, with a sign and at least two digits.
#[inline]
fn write_value(out: &mut Vec<u8>, value: f64) {
    let size = value.abs();
    if (1e-4..1e15).contains(&size) {
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format_finite(value);
        out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
    } else if value.to_bits() == 0 {
        out.push(b'0');
    } else if size == 0.0 || !value.is_finite() || (1e-6..1e21).contains(&size) {
        out.extend_from_slice(plain_number(value).as_bytes());
    } else if let Some((digits, exponent)) = format!("{value:e}").split_once('e') {
        out.extend_from_slice(format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default()).as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_spelt_as_prometheus_spells_them() {
        let cases = [
            (3.0, "3"),
            (-0.25, "-0.25"),
            (0.000_002, "0.000002"),
            (1.5e-7, "1.5e-07"),
            (1e20, "100000000000000000000"),
            (1e21, "1e+21"),
            (f64::NEG_INFINITY, "-Inf"),
            (f64::NAN, "NaN"),
        ];
        for (value, expected) in cases {
            let mut out = Vec::new();
            write_sample(&mut out, Sample { time_ms: 1500, value });
            assert_eq!(String::from_utf8(out).unwrap(), format!("[1.5,\"{expected}\"]"));
        }
    }
}
