//! The output of `verify` and `doctor`: a line for each check, as it ends.

use crate::terminal::say;

#[derive(Default)]
pub struct Checklist {
    pub passed: usize,
    pub failed: usize,
}

impl Checklist {
    pub fn pass(&mut self, line: &str) {
        self.passed += 1;
        say(&format!("ok      {line}"));
    }

    pub fn fail(&mut self, line: &str) {
        self.failed += 1;
        say(&format!("FAILED  {line}"));
    }

    /// Passes with the text of `outcome`, or fails with its error.
    pub fn note(&mut self, topic: &str, outcome: anyhow::Result<String>) {
        match outcome {
            Ok(text) => self.pass(&format!("{topic}: {text}")),
            Err(error) => self.fail(&format!("{topic}: {error}")),
        }
    }
}
