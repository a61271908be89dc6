//! Prints logs of any length with their secrets masked, and with nothing in them that a terminal would obey.

use std::io::{self, BufWriter, Write};

use crate::escape::escape_control;

/// Text is masked in pieces of about this size. They are large so that a secret of several lines lies in one or two.
const PIECE_LEN: usize = 1024 * 1024;
/// The distance between the places at which a line longer than a piece may be cut.
const CUT_SPACING: usize = PIECE_LEN / 8;
const LEFT_OUT: &str = " [the rest of this line is left out, because its secrets cannot be masked]";

pub struct Printer<W: Write> {
    output: BufWriter<W>,
    /// Text that waits for the rest of its piece.
    pending: Vec<u8>,
    is_at_line_start: bool,
    is_leaving_out_line: bool,
}

impl<W: Write> Printer<W> {
    pub fn new(output: W) -> Self {
        Self { output: BufWriter::new(output), pending: Vec::new(), is_at_line_start: true, is_leaving_out_line: false }
    }

    /// Prints one line of howdah's own. It may have names in it that users chose.
    pub fn line(&mut self, line: &str) -> io::Result<()> {
        writeln!(self.output, "{}", escape_control(&history::mask(line)))?;
        self.output.flush()
    }

    /// Takes the next bytes of a log.
    pub fn text(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if self.is_leaving_out_line {
            let Some(line_end) = bytes.iter().position(|byte| *byte == b'\n') else { return Ok(()) };
            bytes = &bytes[line_end..];
            self.is_leaving_out_line = false;
        }
        self.pending.extend_from_slice(bytes);
        if self.pending.len() < PIECE_LEN {
            return Ok(());
        }
        let after_last_line = self.pending.iter().rposition(|byte| *byte == b'\n').map(|line_end| line_end + 1);
        if let Some(len) = after_last_line.or_else(|| cut_between_secrets(&self.pending)) {
            return self.print_pending(len);
        }
        self.print_pending(self.pending.len())?;
        self.is_leaving_out_line = true;
        self.output.write_all(LEFT_OUT.as_bytes())
    }

    /// Prints what is left of a log, and ends its last line.
    pub fn end_text(&mut self) -> io::Result<()> {
        self.print_pending(self.pending.len())?;
        if !self.is_at_line_start {
            writeln!(self.output)?;
        }
        self.is_at_line_start = true;
        self.is_leaving_out_line = false;
        self.output.flush()
    }

    /// Line ends and tabs stay, so that a stack trace looks as it should. Other control characters are spelt out.
    fn print_pending(&mut self, len: usize) -> io::Result<()> {
        let text = masked(&self.pending[..len]).replace("\r\n", "\n");
        self.pending.drain(..len);
        for stretch in text.split_inclusive(['\n', '\t']) {
            let words = stretch.trim_end_matches(['\n', '\t']);
            // Nearly all of a log is plain ASCII, which needs no second look.
            if words.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                self.output.write_all(stretch.as_bytes())?;
            } else {
                write!(self.output, "{}{}", escape_control(words), &stretch[words.len()..])?;
            }
            self.is_at_line_start = stretch.ends_with('\n');
        }
        Ok(())
    }
}

fn masked(bytes: &[u8]) -> String {
    history::mask(&String::from_utf8_lossy(bytes)).into_owned()
}

/// A place at which the start of a very long line can be cut off without parting a secret from its name. That is so
/// where masking the two sides on their own gives the same as masking them together.
fn cut_between_secrets(line: &[u8]) -> Option<usize> {
    let together = masked(line);
    let continues_character = |index: &usize| line[*index] & 0xc0 == 0x80;
    let candidates = (CUT_SPACING..line.len() - CUT_SPACING).step_by(CUT_SPACING).rev();
    candidates
        .map(|cut| (cut - 3..=cut).rfind(|index| !continues_character(index)).unwrap_or(cut))
        .find(|cut| masked(&line[..*cut]) + &masked(&line[*cut..]) == together)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(log: &[u8]) -> String {
        let mut output = Vec::new();
        let mut printer = Printer::new(&mut output);
        log.chunks(64 * 1024).for_each(|piece| printer.text(piece).unwrap());
        printer.end_text().unwrap();
        drop(printer);
        String::from_utf8(output).unwrap()
    }

    #[test]
    fn only_line_ends_and_tabs_reach_the_terminal() {
        assert_eq!(printed(b"a\r\n\tat b\x1b[2J\rc\xff"), "a\n\tat b\\u{1b}[2J\\rc\u{fffd}\n");
        assert_eq!(printed(b""), "");
    }

    #[test]
    fn a_secret_at_the_edge_of_a_piece_is_masked_and_nothing_else_changes() {
        let secret = " password=hunter2hunter2 ";
        for (filler, edge) in [("a line\n", PIECE_LEN), ("€ ", PIECE_LEN), ("€ ", PIECE_LEN - 2 * CUT_SPACING)] {
            let mut log = filler.repeat((edge - 12) / filler.len()) + secret;
            log += &filler.repeat(3 * CUT_SPACING / filler.len());
            log += "\n";
            let shown = printed(log.as_bytes());
            assert!(!shown.contains("hunter2") && shown == history::mask(&log), "{filler:?} up to {edge}");
        }
    }

    #[test]
    fn a_secret_longer_than_a_piece_does_not_leak() {
        let shown = printed(format!("password={}\nnext line\n", "x".repeat(PIECE_LEN + CUT_SPACING)).as_bytes());
        assert!(!shown.contains("xx") && shown.ends_with(&format!("{LEFT_OUT}\nnext line\n")), "{shown:.200}");
    }
}
