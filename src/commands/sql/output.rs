//! Prints the rows of an answer as a table, as CSV or as JSON.

use std::io::{self, BufWriter, Write};

use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;
use service::queries::Answer;

use crate::escape::escape_control;
use crate::settings::Format;

/// A closed pipe is not an error, because the reader may stop early, as `head` does.
pub fn print(answer: &Answer, format: Format) -> anyhow::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    let written = match format {
        Format::Table => writeln!(output, "{}", table(answer)),
        Format::Csv => write_csv(&mut output, answer),
        Format::Json => write_json(&mut output, answer),
    };
    match written.and_then(|()| output.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => anyhow::bail!("cannot write the rows: {cause}"),
        _ => Ok(()),
    }
}

fn table(Answer { columns, rows, .. }: &Answer) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_FULL_CONDENSED).set_header(columns.iter().map(|name| escape_control(name)));
    table.add_rows(rows.iter().map(|row| row.iter().map(|value| text(value, escape_control))));
    for (index, column) in table.column_iter_mut().enumerate() {
        if rows.iter().any(|row| row[index].is_number()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

fn write_csv(output: &mut impl Write, Answer { columns, rows, .. }: &Answer) -> io::Result<()> {
    let records = rows.iter().map(|row| row.iter().map(|value| text(value, escape_formulas)).collect::<Vec<_>>());
    let mut csv = csv::Writer::from_writer(output);
    for record in [columns.iter().map(|name| escape_formulas(name)).collect()].into_iter().chain(records) {
        csv.write_record(record).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(cause) => cause,
            other => io::Error::other(format!("{other:?}")),
        })?;
    }
    csv.flush()
}

/// Writes an array with one object on each line. The fields keep the order of the columns, and their names may repeat.
fn write_json(output: &mut impl Write, Answer { columns, rows, .. }: &Answer) -> io::Result<()> {
    let names: Vec<Value> = columns.iter().cloned().map(Value::from).collect();
    write!(output, "[")?;
    for (index, row) in rows.iter().enumerate() {
        let fields: Vec<String> = names.iter().zip(row).map(|(name, value)| format!("{name}:{value}")).collect();
        write!(output, "{}{{{}}}", if index == 0 { "" } else { ",\n " }, fields.join(","))?;
    }
    writeln!(output, "]")
}

/// `escape` makes a string safe for the place where it will be shown.
fn text(value: &Value, escape: fn(&str) -> String) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => escape(text),
        other => other.to_string(),
    }
}

/// Puts an apostrophe before anything that a spreadsheet would run as a formula, because senders choose the names in an
/// answer. With some regional settings a spreadsheet starts a new cell at a semicolon or a tab, and a new row even
/// inside quotes, so each of those parts is checked as well.
fn escape_formulas(text: &str) -> String {
    let escape = |cell: &str| {
        let is_formula =
            cell.trim_start_matches(|c: char| c.is_whitespace() || c == '"').starts_with(['=', '+', '-', '@']);
        format!("{}{cell}", if is_formula { "'" } else { "" })
    };
    let escaped: String = text.split_inclusive([';', '\t', '\r', '\n']).map(escape).collect();
    if escaped.starts_with(['\t', '\r']) { format!("'{escaped}") } else { escaped }
}
