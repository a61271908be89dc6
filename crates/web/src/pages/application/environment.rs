//! The settings with which an application ran.

use super::context::Context;
use crate::pages::view::{Block, Cell, Field, Page};

pub(super) fn show(context: &Context, page: Page) -> Page {
    let address = context.address;
    let fields =
        vec![Field::input("Part of a name or a value", "q", "search", address), Field::hidden("attempt", address)];
    let mut page = page.section("", vec![Block::form(address, fields, "Filter")]);
    for (title, settings) in context.app.environment(address.get("q").unwrap_or_default()) {
        let rows = settings.into_iter().map(|(name, value)| vec![Cell::long(name), Cell::long(value)]).collect();
        page = page.section(title, vec![Block::table(&["Name", "Value"], rows, "None matches.")]);
    }
    page
}
