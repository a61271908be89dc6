//! Prints logs under their headings, with everything escaped that a terminal would take as a command.

use std::io::{self, BufWriter, Write};

use container_logs::ContainerLog;
use service::logs::{ArchivedLog, LogSink, Origin};

use crate::escape::escape_control;
use crate::terminal::{complain, count};

pub struct Printer<W: Write> {
    output: BufWriter<W>,
    is_at_line_start: bool,
}

impl<W: Write> Printer<W> {
    pub fn new(output: W) -> Self {
        Self { output: BufWriter::new(output), is_at_line_start: true }
    }

    /// Prints one line about each log.
    pub fn list(&mut self, logs: &[ArchivedLog]) -> io::Result<()> {
        logs.iter().try_for_each(|log| self.own_line(&describe(log)))
    }

    /// Prints a line of howdah's own. It is masked too, because it holds names that users chose.
    fn own_line(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.output, "{}", escape_control(&history::mask(line)))?;
        self.output.flush()
    }

    fn finish_line(&mut self) -> io::Result<()> {
        if !self.is_at_line_start {
            writeln!(self.output)?;
        }
        self.is_at_line_start = true;
        self.output.flush()
    }
}

impl<W: Write> LogSink for Printer<W> {
    fn begin(&mut self, log: &ArchivedLog) -> io::Result<()> {
        self.own_line(&format!("==> {} <==", describe(log)))
    }

    /// Line ends and tabs are kept, so that a stack trace looks as it should. Other control characters are escaped.
    fn text(&mut self, text: &str) -> io::Result<()> {
        for part in text.replace("\r\n", "\n").split_inclusive(['\n', '\t']) {
            let words = part.trim_end_matches(['\n', '\t']);
            // Nearly all of a log is printable ASCII, which needs no escaping.
            if words.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                self.output.write_all(part.as_bytes())?;
            } else {
                write!(self.output, "{}{}", escape_control(words), &part[words.len()..])?;
            }
            self.is_at_line_start = part.ends_with('\n');
        }
        Ok(())
    }

    fn end(
        &mut self,
        ArchivedLog { log, .. }: &ArchivedLog,
        failure: Option<&container_logs::Error>,
    ) -> io::Result<()> {
        self.finish_line()?;
        if let Some(error) = failure {
            complain(&format!("cannot read all of {}/{}: {error}", log.container, log.name));
        }
        Ok(())
    }
}

fn describe(ArchivedLog { log, origin }: &ArchivedLog) -> String {
    let ContainerLog { container, name, host, .. } = log;
    let origin = match origin {
        Origin::Aggregated => "aggregated by YARN",
        Origin::Shipped => "shipped from the node",
    };
    format!("{container}/{name} on {host}, {}, {origin}", count(log.size() as usize, "byte"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(text: &str) -> String {
        let mut output = Vec::new();
        let mut printer = Printer::new(&mut output);
        printer.text(text).unwrap();
        printer.finish_line().unwrap();
        drop(printer);
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn only_line_ends_and_tabs_reach_the_terminal() {
        assert_eq!(printed("a\r\n\tat b\x1b[2J\rc\u{fffd}"), "a\n\tat b\\u{1b}[2J\\rc\u{fffd}\n");
        assert_eq!(printed(""), "");
    }
}
