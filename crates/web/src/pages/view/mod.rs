//! The parts that pages are made of. The templates turn a [`Page`] into HTML, so all text is escaped in one place.

mod address;
mod cell;
mod chart;
mod form;
mod graph;
mod link;
mod page;
mod pager;
mod plots;
mod table;
mod timeline;
pub(super) mod window;

pub(super) use address::{Address, with_margin};
pub use address::{application_path, run_path, with_links};
pub(super) use cell::Cell;
pub(super) use form::Field;
pub(super) use graph::{Graph, Node};
pub(super) use link::Link;
pub(super) use page::{Answer, Block, CauseCard, Page, Table, TrendBar};
pub(super) use pager::Pager;
pub(super) use plots::{host_address, load_timeline, plots_timeline};
pub(super) use table::{LongTable, heading_cell};
pub(super) use timeline::{Band, Span};
