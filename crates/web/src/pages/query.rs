//! The SQL box.

use history::{Error, units};
use serde_json::Value;

use super::Address;
use super::view::{Block, Cell, Field, Form, Link, Page, Table};
use crate::AppState;

const MAX_ROWS: usize = 1000;
const EXAMPLES: [(&str, &str); 4] = [
    ("All tables", "!tables"),
    (
        "Longest applications",
        "SELECT application, name, status, duration_ms\nFROM applications ORDER BY duration_ms DESC LIMIT 20",
    ),
    (
        "Stages that spilled",
        "SELECT application, stage, name, disk_spilled_bytes\nFROM stages WHERE disk_spilled_bytes > 0 ORDER BY 4 DESC LIMIT 20",
    ),
    (
        "Peak load of each host",
        "SELECT host, max(value) AS peak\nFROM points WHERE metric = 'load_one' GROUP BY host ORDER BY peak DESC",
    ),
];

pub(super) async fn page(site: &AppState, cluster: &str, address: &Address) -> Result<Page, Error> {
    let store = site.store_of(cluster).await?;
    let fields = vec![Field::input("Query (Ctrl-Enter runs it)", "q", "textarea", address)];
    let examples =
        Block::Links(EXAMPLES.iter().map(|(title, query)| Link::new(title, &address.with("q", query))).collect());
    let page = Page { parents: vec![Link::new(cluster, &Address::new(["clusters", cluster]))], ..Page::new("SQL") };
    let page = page.section("", [Block::Form(Form { action: address.path(), fields, button: "Run" }), examples]);
    let Some(query) = address.get("q") else { return Ok(page) };
    let answer = match site.sql.run(cluster, store, query, site.sql_limits).await {
        Ok(answer) => answer,
        Err(error) => return Ok(page.section("", [Block::Warning(error.to_string())])),
    };
    let cell = |value: &Value| match value {
        Value::Null => Cell::default(),
        Value::String(text) => Cell::long(text),
        other => Cell::number(other),
    };
    let is_numeric = |column: usize| {
        answer.rows.iter().take(MAX_ROWS).any(|row| row[column].is_number() || row[column].is_boolean())
    };
    let headings = answer
        .columns
        .iter()
        .enumerate()
        .map(|(column, name)| if is_numeric(column) { Cell::number(name) } else { Cell::text(name) });
    let rows = answer.rows.iter().take(MAX_ROWS).map(|row| row.iter().map(cell).collect());
    let table = Block::Table(Table { headings: headings.collect(), rows: rows.collect() });
    let cut =
        (answer.rows.len() > MAX_ROWS).then(|| "The first 1,000 are shown. howdah sql gives them all.".to_owned());
    Ok(page.section(
        units::count(answer.rows.len(), "row"),
        answer.notices.iter().cloned().chain(cut).map(Block::Warning).chain([table]),
    ))
}
