//! All executors, and one.

use std::ops::Range;

use history::{Application, Error, Executor, Status, units};

use super::Context;
use super::stages::{self, FIGURE_HEADINGS, figure_cells};
use crate::pages::Address;
use crate::pages::timeline::Span;
use crate::pages::view::{Block, Cell, Link, Page, Pager};

pub(super) fn all(context: &Context, application: &Application, page: Page) -> Page {
    let (mut executors, pager): (Vec<&Executor>, _) =
        (application.executors.values().collect(), Pager::of(context.address));
    executors.sort_by_key(|executor| (executor.lost_tasks == 0, executor.added_ms));
    let blocks = [table(context, pager.cut(executors.iter().copied()))].into_iter().chain(pager.links(executors.len()));
    page.section(format!("{}, the driver included", units::count(executors.len(), "executor")), blocks)
}

pub(super) async fn one(context: &Context<'_>, application: &Application, id: &str, page: Page) -> Result<Page, Error> {
    let executor = application
        .executors
        .get(id)
        .ok_or_else(|| Error::Unknown(format!("The application has no executor {id}.")))?;
    let shown = context.window(&time_ms(context, executor))?;
    let load = context.load(&[executor.host()].into(), &shown).await;
    let logs =
        Link::new("Shipped logs", &context.base.join(["logs"]).with("q", executor.container().unwrap_or_default()));
    let host = load
        .address(&context.listed.cluster, executor.host(), &shown)
        .map(|address| Link::new("Its host's charts", &address));
    let about = [table(context, [executor].into_iter()), Block::Links([logs].into_iter().chain(host).collect())];
    let spans = application
        .stages
        .values()
        .filter(|stage| stage.shares.contains_key(id))
        .filter_map(|stage| stages::span(context, stage));
    Ok(page
        .section(format!("Executor {id}"), about)
        .section("Timeline", context.timeline(shown, vec![("Its stages", spans.collect())], &load)))
}

fn table<'a>(context: &Context, executors: impl Iterator<Item = &'a Executor>) -> Block {
    let row = |executor: &Executor| {
        let time_ms = time_ms(context, executor);
        let mut cells = vec![
            Cell::link(&executor.id, &address(context, &executor.id)).above(executor.host()),
            Cell::status(status(context, executor)),
            Cell::time(Some(executor.added_ms)),
            Cell::duration(time_ms.end.saturating_sub(time_ms.start)),
            Cell::count(executor.cores()),
            stages::progress(&executor.counts, executor.counts.succeeded),
            Cell::duration(executor.task_time_ms),
            Cell::size(executor.peak_heap().unwrap_or(0)),
        ];
        cells.extend(
            figure_cells(&executor.figures)
                .into_iter()
                .chain([Cell::long(executor.removal_reason.as_deref().unwrap_or_default())]),
        );
        cells
    };
    let own = ["Executor", "Status", "Added (UTC)", "#Lived", "#Cores", "#Tasks", "#Task time", "#Peak heap"];
    Block::table(
        &[&own[..], &FIGURE_HEADINGS, &["Why it was removed"]].concat(),
        executors.map(row),
        "No executor has registered.",
    )
}

pub(super) fn spans(context: &Context, application: &Application) -> Vec<Span> {
    let span = |executor: &Executor| Span {
        time_ms: time_ms(context, executor),
        label: format!("{} · {}", executor.id, executor.host()),
        status: if executor.lost_tasks > 0 { "lost" } else { "held" }.into(),
        address: address(context, &executor.id),
    };
    application.executors.values().filter(|executor| executor.id != Executor::DRIVER).map(span).collect()
}

pub(super) fn address(context: &Context, id: &str) -> Address {
    context.base.join(["executors", id])
}

fn status(context: &Context, executor: &Executor) -> &'static str {
    match executor.removed_ms {
        _ if executor.lost_tasks > 0 => "lost",
        Some(_) => "removed",
        None if context.status == Status::Running => "running",
        None => "ended",
    }
}

fn time_ms(context: &Context, executor: &Executor) -> Range<i64> {
    executor.added_ms..executor.removed_ms.unwrap_or(context.now_ms()).max(executor.added_ms)
}
