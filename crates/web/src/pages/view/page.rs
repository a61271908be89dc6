//! A page as a list of sections, each of which is a list of blocks. `templates/page.html` renders it.

use std::fmt::Display;

use askama::Template;

use super::address::Address;
use super::cell::Cell;
use super::form::{Field, Form};
use super::graph::Graph;
use super::link::Link;
use super::timeline::Timeline;

#[derive(Template, Default)]
#[template(path = "page.html")]
pub struct Page {
    pub title: String,
    pub menu: Vec<Link>,
    /// Who has signed in, if that is someone who may want to sign out.
    pub account: Option<String>,
    /// The breadcrumbs above the title.
    pub parents: Vec<Link>,
    /// A badge beside the title.
    pub status: Option<Cell>,
    /// Named values below the title.
    pub facts: Vec<(&'static str, Cell)>,
    pub tabs: Vec<Link>,
    pub sections: Vec<(String, Vec<Block>)>,
    /// Whether the browser should reload the page every few seconds, because more data is about to arrive. The script
    /// keeps what the reader has typed, opened and scrolled to.
    pub reloads: bool,
}

pub enum Block {
    Note(String),
    Warning(String),
    Code(String),
    /// One line that opens a longer text.
    Folded(Cell),
    Links(Vec<Link>),
    Table(Table),
    Form(Form),
    Answer(Answer),
    Causes(Vec<CauseCard>),
    /// The lengths of a workload's runs, the oldest first.
    Trend(Vec<TrendBar>),
    Timeline(Box<Timeline>),
    Graph(Graph),
    /// The names of the colours that the parts of bars have.
    Legend(&'static [&'static str]),
    /// Lines of a log, each with its number and whether it is marked.
    Log(Vec<(usize, String, bool)>),
}

pub struct Table {
    pub headings: Vec<Cell>,
    pub rows: Vec<Vec<Cell>>,
}

/// The verdict on a run, and the sentence that goes with it.
pub struct Answer {
    pub verdict: Cell,
    pub headline: String,
}

/// A cause or a finding.
pub struct CauseCard {
    pub title: String,
    /// The time that it cost, or an empty string.
    pub cost: String,
    pub links: Vec<Link>,
    pub summary: String,
    pub advice: String,
}

pub struct TrendBar {
    /// The run's length and the usual one, in percent of the chart's height.
    pub height: f64,
    pub usual_height: Option<f64>,
    pub class: &'static str,
    pub tooltip: String,
    pub href: String,
}

impl Page {
    pub fn new(title: impl Display) -> Self {
        Self { title: title.to_string(), ..Self::default() }
    }

    /// A page whose breadcrumb leads to a cluster.
    pub fn of_cluster(title: impl Display, cluster: &str) -> Self {
        Self { parents: vec![Link::to_cluster(cluster)], ..Self::new(title) }
    }

    /// Adds a section, unless it has no blocks. A section with an empty title gets no heading.
    pub fn section(mut self, title: &str, blocks: Vec<Block>) -> Self {
        if !blocks.is_empty() {
            self.sections.push((title.to_owned(), blocks));
        }
        self
    }
}

impl Block {
    /// A table, or the note `if_empty` if there are no rows. A heading that starts with `#` marks a column of numbers.
    pub fn table(headings: &[&str], rows: Vec<Vec<Cell>>, if_empty: &str) -> Self {
        let heading = |text: &&str| text.strip_prefix('#').map_or_else(|| Cell::text(text), Cell::number);
        Self::table_with_cells(headings.iter().map(heading).collect(), rows, if_empty)
    }

    /// Like [`table`](Self::table), with headings that may be links. Blank columns are left out, so that the rest fit.
    pub fn table_with_cells(mut headings: Vec<Cell>, mut rows: Vec<Vec<Cell>>, if_empty: &str) -> Self {
        if rows.is_empty() {
            return Self::Note(if_empty.to_owned());
        }
        for column in (0..headings.len()).rev() {
            if rows.iter().all(|row| row[column].text.is_empty()) {
                headings.remove(column);
                for row in &mut rows {
                    row.remove(column);
                }
            }
        }
        Self::Table(Table { headings, rows })
    }

    /// A form that submits to the path of `address`.
    pub fn form(address: &Address, fields: Vec<Field>, button: &'static str) -> Self {
        Self::Form(Form { action: address.path(), fields, button })
    }

    /// A form that keeps the other parameters of `address`.
    pub fn form_within(address: &Address, mut fields: Vec<Field>, button: &'static str) -> Self {
        for key in address.keys() {
            if !fields.iter().any(|field| field.name == key) {
                fields.push(Field::hidden(key, address));
            }
        }
        Self::form(address, fields, button)
    }
}
