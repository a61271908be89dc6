//! Masks the secrets in a log of any length, while holding only a bounded part of it in memory.

/// Text is masked in blocks of about this size. They are large so that a secret of several lines lies in one or two.
const BLOCK_LEN: usize = 1024 * 1024;
/// The distance between the places at which a line that is longer than a block may be cut.
const CUT_SPACING: usize = BLOCK_LEN / 8;
const LEFT_OUT: &str = " [the rest of this line is left out, because its secrets cannot be masked]";

#[derive(Default)]
pub(super) struct Masker {
    /// Bytes that wait for the rest of their block.
    pending: Vec<u8>,
    is_skipping_line: bool,
}

impl Masker {
    /// Takes the next bytes of the log. Returns masked text if they complete a block, and nothing otherwise.
    pub fn push(&mut self, mut bytes: &[u8]) -> String {
        if self.is_skipping_line {
            let Some(line_end) = bytes.iter().position(|byte| *byte == b'\n') else { return String::new() };
            bytes = &bytes[line_end..];
            self.is_skipping_line = false;
        }
        self.pending.extend_from_slice(bytes);
        if self.pending.len() < BLOCK_LEN {
            return String::new();
        }
        let after_last_line = self.pending.iter().rposition(|byte| *byte == b'\n').map(|line_end| line_end + 1);
        if let Some(len) = after_last_line.or_else(|| cut_between_secrets(&self.pending)) {
            return self.take(len);
        }
        // Any cut would separate a secret from the name that identifies it, so the rest of the line is dropped.
        self.is_skipping_line = true;
        self.take(self.pending.len()) + LEFT_OUT
    }

    /// Returns the masked rest of the log.
    pub fn finish(self) -> String {
        masked(&self.pending)
    }

    fn take(&mut self, len: usize) -> String {
        let text = masked(&self.pending[..len]);
        self.pending.drain(..len);
        text
    }
}

fn masked(bytes: &[u8]) -> String {
    history::mask(&String::from_utf8_lossy(bytes)).into_owned()
}

/// Finds a place at which a very long line can be cut without separating a secret from its name. A place qualifies
/// if masking the two sides on their own gives the same text as masking them together.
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

    fn mask_in_chunks(log: &[u8]) -> String {
        let mut masker = Masker::default();
        let start: String = log.chunks(64 * 1024).map(|chunk| masker.push(chunk)).collect();
        start + &masker.finish()
    }

    #[test]
    fn bytes_that_are_not_utf8_are_replaced() {
        assert_eq!(mask_in_chunks(b"c\xff"), "c\u{fffd}");
    }

    #[test]
    fn a_secret_at_the_edge_of_a_block_is_masked_and_nothing_else_changes() {
        let secret = " password=hunter2hunter2 ";
        for (filler, edge) in [("a line\n", BLOCK_LEN), ("€ ", BLOCK_LEN), ("€ ", BLOCK_LEN - 2 * CUT_SPACING)] {
            let mut log = filler.repeat((edge - 12) / filler.len()) + secret;
            log += &filler.repeat(3 * CUT_SPACING / filler.len());
            log += "\n";
            let shown = mask_in_chunks(log.as_bytes());
            assert!(!shown.contains("hunter2") && shown == history::mask(&log), "{filler:?} up to {edge}");
        }
    }

    #[test]
    fn a_secret_longer_than_a_block_does_not_leak() {
        let shown = mask_in_chunks(format!("password={}\nnext line\n", "x".repeat(BLOCK_LEN + CUT_SPACING)).as_bytes());
        assert!(!shown.contains("xx") && shown.ends_with(&format!("{LEFT_OUT}\nnext line\n")), "{shown:.200}");
    }
}
