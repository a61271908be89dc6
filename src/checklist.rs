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

    /// Tells of something that was not looked at, or that is for the reader to judge. It is no pass.
    #[expect(clippy::unused_self, reason = "every line of the output goes through the list")]
    pub fn remark(&self, line: &str) {
        say(&format!("note    {line}"));
    }

    /// Adds to the line before.
    #[expect(clippy::unused_self, reason = "every line of the output goes through the list")]
    pub fn detail(&self, line: &str) {
        say(&format!("        {line}"));
    }

    /// Passes with the text of `outcome`, or fails with its error.
    pub fn note(&mut self, topic: &str, outcome: anyhow::Result<String>) {
        match outcome {
            Ok(text) => self.pass(&format!("{topic}: {text}")),
            Err(error) => self.fail(&format!("{topic}: {error}")),
        }
    }
}
