//! Reads one page of a log, with its secrets masked.

use std::collections::VecDeque;

use futures::StreamExt;
use history::ApplicationInfo;
use tokio::task::block_in_place;

use super::masking::Masker;
use super::raw::{LogPlace, no_such_log};
use crate::error::Error;
use crate::service::Service;

pub const SHOWN_LOGS_ARE_OFF: &str =
    "Masking can miss a secret, so this server shows the text of logs only with --show-logs.";
/// A longer line goes on in the next, under the same number. That bounds a page, and cuts nothing.
const MAX_LINE_LEN: usize = 2000;

/// Which lines of a log are wanted. Texts are looked for after masking, so a search cannot confirm a guess of a secret.
pub struct LogRequest<'a> {
    /// Only the lines that contain this count, in any letter case.
    pub search: Option<&'a str>,
    pub start: LogStart<'a>,
}

pub enum LogStart<'a> {
    /// The page begins after this many of the lines that count.
    After(usize),
    /// The page has the last line with this text. If no line has it, the page is the log's end.
    AroundLast(&'a str),
    End,
}

#[derive(Default)]
pub struct LogPage {
    /// Each line with its number in the log, from 1.
    pub lines: VecDeque<(usize, String)>,
    /// How many of the lines that count come before these.
    pub skipped: usize,
    pub has_more: bool,
    /// The number of the line that [`LogStart::AroundLast`] has found.
    pub found: Option<usize>,
    /// Why the log could not be read to its end.
    pub failure: Option<String>,
}

struct Reader<'a> {
    start: &'a LogStart<'a>,
    search: Option<String>,
    number: usize,
    /// The latest lines.
    page: LogPage,
    /// The page around the last line that was found, once `page` has moved on from it.
    around: Option<LogPage>,
    lines_since_found: usize,
}

impl Service {
    /// It reads the log from its start, and only as far as the page needs. A daemon writes about all applications,
    /// so a caller who is held to ACLs gets only the logs of the application's own containers.
    pub async fn log_page(
        &self,
        application: &ApplicationInfo,
        place: &LogPlace<'_>,
        request: &LogRequest<'_>,
    ) -> Result<LogPage, Error> {
        if !self.shows_logs() {
            return Err(Error::Forbidden(SHOWN_LOGS_ARE_OFF.into()));
        }
        if self.user().is_some() && !place.is_of(&application.id) {
            return Err(no_such_log());
        }
        let mut chunks = self.open_log(&application.cluster, place).await?;
        let _permit = self.sort_permit().await;
        let search = request.search.map(str::to_lowercase);
        let mut reader = Reader {
            start: &request.start,
            search,
            number: 1,
            page: LogPage::default(),
            around: None,
            lines_since_found: 0,
        };
        let (mut masker, mut failure) = (Masker::default(), None);
        while let Some(chunk) = chunks.next().await.filter(|_| !reader.page.has_more && failure.is_none()) {
            match chunk {
                Ok(chunk) => block_in_place(|| reader.add(&masker.push(&chunk))),
                Err(error) => failure = Some(error.to_string()),
            }
        }
        block_in_place(|| reader.add(&masker.finish()));
        Ok(LogPage { failure, ..reader.around.unwrap_or(reader.page) })
    }
}

impl LogPage {
    /// How many lines a whole page has.
    pub const LEN: usize = 250;
}

impl Reader<'_> {
    fn add(&mut self, text: &str) {
        for whole in text.split_inclusive('\n') {
            let mut rest = whole.trim_end_matches(['\r', '\n']);
            let mut counts = self.search.as_ref().is_none_or(|part| rest.to_lowercase().contains(part));
            while counts && !self.page.has_more {
                let line;
                (line, rest) = rest.split_at(rest.floor_char_boundary(MAX_LINE_LEN));
                self.add_line(line);
                counts = !rest.is_empty();
            }
            self.number += usize::from(whole.ends_with('\n'));
        }
    }

    fn add_line(&mut self, line: &str) {
        let page = &mut self.page;
        match self.start {
            LogStart::After(skipped) if page.skipped < *skipped => return page.skipped += 1,
            LogStart::After(_) if page.lines.len() == LogPage::LEN => return page.has_more = true,
            LogStart::AroundLast(text) if line.contains(text) => {
                (page.found, self.around, self.lines_since_found) = (Some(self.number), None, 0);
            }
            _ => self.lines_since_found += 1,
        }
        // An error's stack trace follows its line, so most of the page comes after that.
        if page.found.is_some()
            && page.lines.len() == LogPage::LEN
            && self.lines_since_found >= LogPage::LEN * 4 / 5
            && self.around.is_none()
        {
            self.around = Some(LogPage {
                lines: page.lines.clone(),
                skipped: page.skipped,
                has_more: true,
                found: page.found,
                failure: None,
            });
        }
        page.lines.push_back((self.number, line.to_owned()));
        if page.lines.len() > LogPage::LEN {
            page.lines.pop_front();
            page.skipped += 1;
        }
    }
}
