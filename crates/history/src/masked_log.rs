//! Copies an event log with its secrets masked, so that it can leave the archive.

use std::io::Write;

use serde_json::value::RawValue;
use tokio::task::block_in_place;

use crate::catalog::Attempt;
use crate::error::Error;
use crate::history::History;
use crate::log::{LinePosition, LineReader};
use crate::secrets::mask_event;

/// Masking relies on the form of JSON, so this takes the place of a line that has lost it.
const DAMAGED_LINE: &str = "a damaged line is left out";

impl Attempt {
    /// The name that Spark gives the log as one plain file. It keeps only letters that are safe in any path.
    pub fn plain_file_name(&self) -> String {
        let name = [Some(&*self.summary.id), self.summary.attempt.as_deref()].into_iter().flatten().collect::<Vec<_>>();
        let name = name.join("_").replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
        if self.log.is_open { name + ".inprogress" } else { name }
    }
}

impl History {
    /// Writes all parts of the log of `attempt` to `out`, as plain text.
    pub async fn write_masked_log(&self, attempt: &Attempt, out: &mut (impl Write + Send)) -> Result<(), Error> {
        let log = attempt.log.refreshed(&*attempt.storage).await?;
        let account = self.read_budget.account();
        block_in_place(|| {
            for file in &log.files {
                let mut reader = LineReader::near(&attempt.storage, &log, file, 0, LinePosition::default(), &account)?;
                let mut spare = Vec::new();
                while let Some(lines) = reader.next_batch(spare)? {
                    write_masked(&lines.text, out)?;
                    spare = lines.into_spare();
                }
                write_masked(reader.partial_line(), out)?;
                if reader.warnings().has_lacked_memory {
                    return Err(Error::Unreadable(reader.warnings().sentences.join(" ")));
                }
            }
            Ok(())
        })
    }
}

fn write_masked(lines: &[u8], out: &mut impl Write) -> Result<(), Error> {
    for line in String::from_utf8_lossy(lines).lines().filter(|line| !line.trim().is_empty()) {
        let line = line.trim_start_matches('\u{feff}');
        let masked =
            if serde_json::from_str::<&RawValue>(line).is_ok() { mask_event(line) } else { DAMAGED_LINE.into() };
        writeln!(out, "{masked}").map_err(|cause| archive::Error::io("write the masked log", &cause))?;
    }
    Ok(())
}
