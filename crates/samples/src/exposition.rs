//! Reads the text that a Prometheus exporter serves.
//!
//! Hadoop and Spark do not escape the values of labels, and Spark puts a space after each comma. So this allows spaces
//! between all parts of a line, and a line that still makes no sense costs only itself.

/// One line with a value.
#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub metric: &'a str,
    pub labels: Vec<(&'a str, String)>,
    pub value: f64,
    /// Few exporters give a time.
    pub time_ms: Option<i64>,
}

/// Iterates over the lines that are neither blank nor comments. One that cannot be read comes as an error.
pub fn lines(text: &str) -> impl Iterator<Item = Result<Line<'_>, &str>> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| parse(line).ok_or(line))
}

fn parse(mut rest: &str) -> Option<Line<'_>> {
    let metric = take_name(&mut rest)?;
    let mut labels = Vec::new();
    if take(&mut rest, '{') {
        while !take(&mut rest, '}') {
            let name = take_name(&mut rest)?;
            (take(&mut rest, '=') && take(&mut rest, '"')).then_some(())?;
            labels.push((name, take_value(&mut rest)?));
            (take(&mut rest, ',') || rest.trim_start().starts_with('}')).then_some(())?;
        }
    }
    let mut words = rest.split_whitespace();
    let value = words.next()?.parse().ok()?;
    let time_ms = words.next().map(str::parse).transpose().ok()?;
    words.next().is_none().then_some(Line { metric, labels, value, time_ms })
}

fn take(rest: &mut &str, expected: char) -> bool {
    rest.trim_start().strip_prefix(expected).map(|after| *rest = after).is_some()
}

fn take_name<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let len = text.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_:".contains(letter))?;
    let name;
    (name, *rest) = text.split_at(len);
    name.starts_with(|letter: char| !letter.is_ascii_digit()).then_some(name)
}

/// Takes a label's value and its closing quote.
fn take_value(rest: &mut &str) -> Option<String> {
    let mut value = String::new();
    let mut letters = rest.chars();
    loop {
        match letters.next()? {
            '"' => break,
            '\\' => match letters.next()? {
                'n' => value.push('\n'),
                escaped @ ('"' | '\\') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            letter => value.push(letter),
        }
    }
    *rest = letters.as_str();
    Some(value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_bad_line_costs_only_itself() {
        let text = "# TYPE a gauge\r\na 1.5e3\r\n\nb{x=\"say \"hi\"\"} 2\nc{x=\"1\", y=\"C:\\dir\",} +Inf 77\n<html>\n";
        let c = Line {
            metric: "c",
            labels: vec![("x", "1".into()), ("y", r"C:\dir".into())],
            value: f64::INFINITY,
            time_ms: Some(77),
        };
        let a = Line { metric: "a", labels: Vec::new(), value: 1500.0, time_ms: None };
        assert_eq!(lines(text).collect::<Vec<_>>(), [Ok(a), Err(r#"b{x="say "hi""} 2"#), Ok(c), Err("<html>")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_escaped_value_comes_back(value in "[a\"\\\\,{} =é\nn]{0,8}") {
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let text = format!("m{{l=\"{escaped}\"}} 1");
            prop_assert_eq!(lines(&text).next().unwrap().unwrap().labels, [("l", value)]);
        }
    }
}
