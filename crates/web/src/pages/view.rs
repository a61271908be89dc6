//! The parts that pages are made of.

use std::fmt::Display;
use std::ops::Range;

use askama::Template;
use history::units;

use super::Address;
use super::timeline::Timeline;

const PAGE_LEN: usize = 100;
/// Of a long text, a table shows this much until it is opened.
const PREVIEW_LEN: usize = 110;

#[derive(Template, Default)]
#[template(path = "page.html")]
pub(super) struct Page {
    pub title: String,
    pub menu: Vec<Link>,
    /// What it is a part of.
    pub parents: Vec<Link>,
    pub status: Option<Cell>,
    pub facts: Vec<(&'static str, Cell)>,
    pub tabs: Vec<Link>,
    pub sections: Vec<(String, Vec<Block>)>,
    /// It has little to show yet, and will soon have more.
    pub reloads: bool,
}

pub(super) enum Block {
    Note(String),
    Warning(String),
    Code(String),
    /// A line, and the text that it opens.
    Folded(Cell),
    Links(Vec<Link>),
    Table(Table),
    Form(Form),
    Findings(Vec<Finding>),
    Timeline(Box<Timeline>),
}

pub(super) struct Link {
    pub text: String,
    pub href: String,
    pub is_current: bool,
}

#[derive(Default)]
pub(super) struct Cell {
    pub text: String,
    pub href: Option<String>,
    pub class: &'static str,
    /// Shown when the text is clicked.
    pub more: Option<String>,
    /// In small print below.
    pub aside: Option<String>,
}

pub(super) struct Table {
    pub headings: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
}

pub(super) struct Form {
    pub action: String,
    pub fields: Vec<Field>,
    pub button: &'static str,
}

pub(super) struct Field {
    pub label: &'static str,
    pub name: &'static str,
    pub value: String,
    /// An input's type, or `select` or `textarea`.
    pub kind: &'static str,
    /// For an input they are suggestions. An empty one stands for "any".
    pub options: Vec<String>,
}

pub(super) struct Finding {
    pub kind: &'static str,
    pub subject: Link,
    pub evidence: String,
    pub advice: &'static str,
    pub zoom: String,
}

/// Which rows of a long table are shown.
pub(super) struct Pager<'a> {
    address: &'a Address,
    number: usize,
}

impl Page {
    pub fn new(title: impl Display) -> Self {
        Self { title: title.to_string(), ..Self::default() }
    }

    /// One with no blocks is left out.
    pub fn section(mut self, title: impl Display, blocks: impl IntoIterator<Item = Block>) -> Self {
        let blocks = Vec::from_iter(blocks);
        self.sections.extend((!blocks.is_empty()).then(|| (title.to_string(), blocks)));
        self
    }
}

impl Block {
    /// A heading that starts with `#` is of numbers. With no rows it says `if_empty`.
    pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>, if_empty: &str) -> Self {
        let heading = |text: &&str| text.strip_prefix('#').map_or_else(|| Cell::text(text), Cell::number);
        Self::headed(headings.iter().map(heading).collect(), rows, if_empty)
    }

    /// Columns with nothing in them are left out, so that the others fit.
    pub fn headed(mut headings: Vec<Cell>, rows: impl IntoIterator<Item = Vec<Cell>>, if_empty: &str) -> Self {
        let mut rows = Vec::from_iter(rows);
        for column in (0..headings.len()).rev() {
            if rows.iter().all(|row| row[column].text.is_empty()) {
                rows.iter_mut().chain([&mut headings]).for_each(|row| _ = row.remove(column));
            }
        }
        if rows.is_empty() { Self::Note(if_empty.to_owned()) } else { Self::Table(Table { headings, rows }) }
    }
}

impl Link {
    pub fn new(text: impl Display, address: &Address) -> Self {
        Self { text: text.to_string(), href: address.to_string(), is_current: false }
    }

    pub fn current_if(self, is_current: bool) -> Self {
        Self { is_current, ..self }
    }
}

impl Cell {
    pub fn text(text: impl Display) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn link(text: impl Display, address: &Address) -> Self {
        Self::text(text).to(address)
    }

    pub fn number(text: impl Display) -> Self {
        Self { class: "number", ..Self::text(text) }
    }

    /// Zero is left blank, here and in the next two, so that the eye finds what is there.
    pub fn count(value: impl Into<i128>) -> Self {
        Self::number(Some(value.into()).filter(|value| *value != 0).map(units::number).unwrap_or_default())
    }

    pub fn size(bytes: i64) -> Self {
        Self::number(if bytes == 0 { String::new() } else { units::size(bytes) })
    }

    pub fn duration(ms: i64) -> Self {
        Self::number(if ms == 0 { String::new() } else { units::duration(ms) })
    }

    pub fn time(time_ms: Option<i64>) -> Self {
        Self { class: "time", ..Self::text(time_ms.map(units::time).unwrap_or_default()) }
    }

    /// Its first line, which opens the rest.
    pub fn long(text: &str) -> Self {
        let (text, first) = (text.trim(), text.trim().lines().next().unwrap_or_default());
        let preview = &first[..first.floor_char_boundary(PREVIEW_LEN)];
        if preview.len() == text.len() {
            return Self { class: "long", ..Self::text(text) };
        }
        Self { class: "long", more: Some(text.to_owned()), ..Self::text(format!("{preview}…")) }
    }

    /// Any of Spark's, Tez's or howdah's words for a status.
    pub fn status(word: &str) -> Self {
        let word = word.to_lowercase();
        Self { class: tone(&word), ..Self::text(word) }
    }

    pub fn to(self, address: &Address) -> Self {
        Self { href: Some(address.to_string()), more: None, ..self }
    }

    pub fn above(self, aside: impl Display) -> Self {
        Self { aside: Some(aside.to_string()).filter(|aside| !aside.is_empty()), ..self }
    }
}

pub(super) fn tone(status: &str) -> &'static str {
    match &*status.to_lowercase() {
        "finished" | "succeeded" | "success" | "complete" | "completed" => "status good",
        "failed" | "error" | "ended abnormally" | "lost" => "status bad",
        "running" | "active" | "get result" => "status busy",
        "killed" | "unfinished" => "status odd",
        _ => "status",
    }
}

impl Field {
    pub fn input(label: &'static str, name: &'static str, kind: &'static str, address: &Address) -> Self {
        Self { label, name, value: address.get(name).unwrap_or_default().to_owned(), kind, options: Vec::new() }
    }

    pub fn select(
        label: &'static str,
        name: &'static str,
        options: impl IntoIterator<Item = impl ToString>,
        address: &Address,
    ) -> Self {
        Self::input(label, name, "select", address).offering(options)
    }

    pub fn offering(self, options: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { options: options.into_iter().map(|option| option.to_string()).collect(), ..self }
    }
}

impl<'a> Pager<'a> {
    pub fn of(address: &'a Address) -> Self {
        Self {
            address,
            number: address.get("page").and_then(|number| number.parse::<u32>().ok()).unwrap_or(1).max(1) as usize,
        }
    }

    pub fn rows(&self) -> Range<usize> {
        (self.number - 1) * PAGE_LEN..self.number * PAGE_LEN
    }

    pub fn cut<I: Iterator>(&self, all: I) -> impl Iterator<Item = I::Item> + use<I> {
        all.skip(self.rows().start).take(PAGE_LEN)
    }

    /// Nothing if all fits on one page.
    pub fn links(&self, total: usize) -> Option<Block> {
        let (last, link) = (total.div_ceil(PAGE_LEN).max(1), |text: &str, number: usize| {
            Link::new(text, &self.address.with("page", number))
        });
        let [first_row, last_row, total_text] =
            [self.rows().start + 1, self.rows().end.min(total), total].map(|row| units::number(row as u64));
        let links = [
            (self.number > 1).then(|| link("Previous", (self.number - 1).min(last))),
            (self.number <= last)
                .then(|| link(&format!("{first_row} to {last_row} of {total_text}"), self.number).current_if(true)),
            (self.number < last).then(|| link("Next", self.number + 1)),
        ];
        (last > 1 || self.number > 1).then(|| Block::Links(links.into_iter().flatten().collect()))
    }
}
