//! SQL executions and their plans.

use history::{Application, Error, Execution, Graph, Node, units};

use super::{Context, stages};
use crate::pages::view::{Block, Cell, Page, Pager};

/// Deeper operators are not indented further.
const MAX_INDENT: usize = 24;
/// Of a description.
const MAX_SHOWN: usize = 20_000;
/// Of a plan's text. The API has all of it.
const MAX_TEXT_LEN: usize = 1_000_000;

pub(super) fn all(context: &Context, application: &Application, page: Page) -> Page {
    let (pager, total) = (Pager::of(context.address), application.executions.len());
    let blocks = [table(context, application, pager.cut(application.executions.values().rev()))]
        .into_iter()
        .chain(pager.links(total));
    page.section(units::count(total, "SQL execution"), blocks)
}

pub(super) fn one(context: &Context, application: &Application, id: &str, page: Page) -> Result<Page, Error> {
    let execution = id.parse().ok().and_then(|id| application.executions.get(&id));
    let execution = execution.ok_or_else(|| Error::Unknown(format!("The application has no SQL execution {id}.")))?;
    let whole = Cell::long(&execution.description).more.map(|text| Block::Code(format!("{text:.MAX_SHOWN$}")));
    let about = [table(context, application, [execution].into_iter())].into_iter().chain(whole);
    let headings = ["Operator", "Metrics: total (min, median, max, and where the max was)"];
    let plan = Block::table(&headings, Graph::of(application, execution).nodes.iter().map(row), "It has no plan.");
    let text = &execution.plan_text[..execution.plan_text.floor_char_boundary(MAX_TEXT_LEN)];
    let cut = (text.len() < execution.plan_text.len())
        .then(|| Block::Note("This is its first megabyte. The API has all of it.".into()));
    let jobs = stages::job_table(context, execution.jobs.iter().filter_map(|id| application.jobs.get(id)));
    let page = page.section(format!("SQL execution {id}"), about).section("Jobs", [jobs]).section("Plan", [plan]);
    Ok(page.section("Plan as text", [Block::Code(text.to_owned())].into_iter().chain(cut)))
}

fn table<'a>(context: &Context, application: &Application, executions: impl Iterator<Item = &'a Execution>) -> Block {
    let row = |execution: &Execution| {
        let address = context.base.join(["sql"]).join([execution.id]);
        vec![
            Cell::link(execution.id, &address),
            Cell::long(&execution.description).to(&address),
            Cell::status(context.word(execution.status(application))),
            Cell::time(Some(execution.start_ms)),
            Cell::duration(execution.end_ms.unwrap_or(context.now_ms()).saturating_sub(execution.start_ms)),
            Cell::count(execution.jobs.len() as u64),
            Cell::long(execution.error.as_deref().unwrap_or_default()),
        ]
    };
    Block::table(
        &["Id", "Description", "Status", "Started (UTC)", "#Took", "#Jobs", "Error"],
        executions.map(row),
        "It has run no SQL and no DataFrame action.",
    )
}

/// Metrics that are zero are left out.
fn row(node: &Node) -> Vec<Cell> {
    let name = Cell::text(format!("{}{}", "│ ".repeat(node.depth.min(MAX_INDENT)), node.name));
    let values = node.metrics.iter().filter_map(|(name, text)| Some((name, text.lines().last()?)));
    let values = values.filter(|(_, value)| !matches!(value.split(' ').next(), Some("0" | "0.0")));
    let lines: Vec<String> = values.map(|(name, value)| format!("{name}: {value}")).collect();
    let more = Some(format!("{:.MAX_SHOWN$}", node.description)).filter(|description| *description != node.name);
    vec![Cell { class: "operator", more, ..name }, Cell { class: "lines", ..Cell::text(lines.join("\n")) }]
}
