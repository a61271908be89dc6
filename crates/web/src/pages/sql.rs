//! The page on which SQL can be typed and run.

use history::units;
use serde_json::Value;
use service::queries::{Answer, SqlRequest};
use service::{Error, Service};

use super::view::{Address, Block, Cell, Field, Link, Page, Table};

const MAX_ROWS: usize = 1000;
const EXAMPLES: [(&str, &str); 4] = [
    ("All tables", "!tables"),
    (
        "Longest applications",
        "SELECT application, name, status, duration_ms\nFROM applications ORDER BY duration_ms DESC LIMIT 20",
    ),
    (
        "Stages that spilled",
        "SELECT application, stage, name, disk_spilled_bytes\n\
         FROM stages WHERE disk_spilled_bytes > 0 ORDER BY 4 DESC LIMIT 20",
    ),
    (
        "Peak load of each host",
        "SELECT host, max(value) AS peak\nFROM points WHERE metric = 'load_one' GROUP BY host ORDER BY peak DESC",
    ),
];

pub(super) async fn page(service: &Service, cluster: &str, address: &Address) -> Result<Page, Error> {
    let form = Block::form(address, vec![Field::input("Query (Ctrl-Enter runs it)", "q", "textarea", address)], "Run");
    let examples = EXAMPLES.iter().map(|(title, query)| Link::new(title, &address.with("q", query)));
    let page = Page::of_cluster("SQL", cluster).section("", vec![form, Block::Links(examples.collect())]);
    let mut failure = None;
    if let Some(query) = address.get("q") {
        let request =
            SqlRequest { query: query.to_owned(), cluster: Some(cluster.to_owned()), ..SqlRequest::default() };
        match service.sql(&request).await {
            Ok(answer) => return Ok(page.section(&units::count(answer.rows.len(), "row"), answer_blocks(&answer))),
            Err(error) => failure = Some(error),
        }
    }
    // A cluster that is unknown or unreadable gets an error page. A failed query only gets a warning below the form.
    service.metrics(cluster).await?;
    Ok(match failure {
        Some(error) => page.section("", vec![Block::Warning(error.to_string())]),
        None => page,
    })
}

fn answer_blocks(answer: &Answer) -> Vec<Block> {
    let mut blocks: Vec<Block> = answer.notices.iter().cloned().map(Block::Warning).collect();
    if answer.rows.len() > MAX_ROWS {
        blocks.push(Block::Warning("The first 1,000 are shown. howdah sql gives them all.".into()));
    }
    let shown = &answer.rows[..answer.rows.len().min(MAX_ROWS)];
    let heading = |(column, name): (usize, &String)| {
        let is_numeric = shown.iter().any(|row| row[column].is_number() || row[column].is_boolean());
        if is_numeric { Cell::number(name) } else { Cell::text(name) }
    };
    blocks.push(Block::Table(Table {
        headings: answer.columns.iter().enumerate().map(heading).collect(),
        rows: shown.iter().map(|row| row.iter().map(cell).collect()).collect(),
    }));
    blocks
}

fn cell(value: &Value) -> Cell {
    match value {
        Value::Null => Cell::default(),
        Value::String(text) => Cell::long(text),
        other => Cell::number(other),
    }
}
