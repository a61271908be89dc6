//! One stage with its tasks, and one task.

use std::collections::BTreeSet;
use std::ops::Range;

use history::{Application, Error, Stage, Task, TaskMetric, TaskStatus, units};

use super::stages::{self, FIGURE_HEADINGS, figure_cells};
use super::{Context, executors};
use crate::pages::timeline::Span;
use crate::pages::view::{Block, Cell, Link, Page, Pager};

const DRAWN_TASKS: usize = 400;

/// A name, how to take it of a task, and how to show it.
type Measure = (&'static str, fn(&Task) -> i64, fn(i64) -> Cell);

/// The first nine are the task table's columns of numbers.
const MEASURES: [Measure; 15] = [
    ("Took", |task| task.duration_ms, Cell::duration),
    ("Records read", |task| task.figures.records_read(), Cell::count),
    ("CPU time", |task| task.figures[TaskMetric::CpuTime] / 1_000_000, Cell::duration),
    ("GC", |task| task.figures[TaskMetric::GcTime], Cell::duration),
    ("Input", |task| task.figures[TaskMetric::InputBytes], Cell::size),
    ("Shuffle read", |task| task.figures.shuffle_bytes_read(), Cell::size),
    ("Shuffle write", |task| task.figures[TaskMetric::ShuffleBytesWritten], Cell::size),
    ("Output", |task| task.figures[TaskMetric::OutputBytes], Cell::size),
    ("Spilled", |task| task.figures[TaskMetric::DiskSpilled], Cell::size),
    ("Run time", |task| task.figures[TaskMetric::RunTime], Cell::duration),
    ("Scheduler delay", |task| task.scheduler_delay_ms(), Cell::duration),
    ("Start-up", |task| task.figures[TaskMetric::DeserializeTime], Cell::duration),
    ("Wait for shuffle data", |task| task.figures[TaskMetric::FetchWaitTime], Cell::duration),
    ("Fetch of the result", |task| task.fetch_time_ms(), Cell::duration),
    ("Peak memory", |task| task.figures[TaskMetric::PeakMemory], Cell::size),
];
const COLUMNS: usize = 9;

pub(super) async fn of_stage(
    context: &Context<'_>,
    application: &Application,
    stage: &Stage,
    page: Page,
) -> Result<Page, Error> {
    let mut about = vec![stages::table(context, application.attempts(stage.key().0))];
    about.extend(stage.failure().map(|failure| Block::Code(failure.to_owned())));
    about.extend(
        (!stage.details().is_empty())
            .then(|| Block::Folded(Cell { more: Some(stage.details().to_owned()), ..Cell::text(stage.name()) })),
    );
    let jobs =
        stage.jobs.iter().map(|id| Link::new(format!("Job {id}"), &context.base.join(["stages"]).with("job", id)));
    let plan = stage.execution.map(|id| Link::new("SQL plan", &context.base.join(["sql"]).join([id])));
    about.push(Block::Links(jobs.chain(plan).collect()));
    let page = page.section(format!("Stage {}", stage.label()), about);
    let Some(whole) = stage.time_ms(context.now_ms()) else { return Ok(page) };

    let hosts: BTreeSet<&str> =
        stage.shares.keys().filter_map(|id| Some(application.executors.get(id)?.host())).collect();
    let shown = context.window(&whole)?;
    let load = context.load(&if hosts.is_empty() { application.hosts() } else { hosts }, &shown).await;
    let ((spans, in_view), spread, table) =
        context.in_turn(|| (spans(context, stage, &shown), spread(context, stage), table(context, stage))).await;
    let cut = (in_view > DRAWN_TASKS)
        .then(|| Block::Note(format!("Of {}, the failed and the longest are drawn.", units::count(in_view, "task"))));
    let shares = stage.shares.iter().map(|(id, share)| {
        let host = application.executors.get(id).map_or("", history::Executor::host);
        let mut cells = vec![
            Cell::link(id, &executors::address(context, id)),
            Cell::text(host),
            stages::progress(&share.counts, share.counts.succeeded),
            Cell::duration(share.task_time_ms),
        ];
        cells.extend(figure_cells(&share.figures));
        cells
    });
    let by_executor = Block::table(
        &[&["Executor", "Host", "#Tasks", "#Task time"][..], &FIGURE_HEADINGS].concat(),
        shares,
        "No task has ended.",
    );
    let page = page.section("Timeline", context.timeline(shown, vec![("Tasks", spans)], &load).into_iter().chain(cut));
    Ok(page.section("Tasks that succeeded", [spread]).section("By executor", [by_executor]).section("Tasks", table))
}

fn spans(context: &Context, stage: &Stage, shown: &Range<i64>) -> (Vec<Span>, usize) {
    let time_ms = |task: &Task| task.launch_ms..task.launch_ms.saturating_add(task.duration_ms);
    let rank = |task: &Task| {
        (time_ms(task).end >= shown.start && task.launch_ms <= shown.end)
            .then(|| if task.status == TaskStatus::Failed { i64::MAX } else { task.duration_ms })
    };
    let (tasks, in_view) = stage.ranked(context.now_ms(), &rank, true, 0..DRAWN_TASKS);
    let span = |task: Task| Span {
        time_ms: time_ms(&task),
        label: format!("{} · executor {} on {}", task.id, task.executor, task.host),
        status: context.word(task.status.name()).into(),
        address: stages::address(context, stage.key()).join(["tasks"]).join([task.id]),
    };
    (tasks.map(span).collect(), in_view)
}

/// Measures that are zero throughout are left out.
fn spread(context: &Context, stage: &Stage) -> Block {
    let (measures, mut rows) = (
        MEASURES
            .map(|(_, measure, _)| move |task: &Task| (task.status == TaskStatus::Succeeded).then(|| measure(task))),
        Vec::new(),
    );
    stage.sorted(context.now_ms(), &measures, |index, values| {
        let (name, _, show) = MEASURES[index];
        let quartiles = (0..=4).map(|quarter| show(values[(values.len() * quarter / 4).min(values.len() - 1)]));
        rows.extend(
            values.last().filter(|most| **most > 0).map(|_| [Cell::text(name)].into_iter().chain(quartiles).collect()),
        );
    });
    Block::table(&["Measure", "#Least", "#25 %", "#Median", "#75 %", "#Most"], rows, "No task has succeeded.")
}

/// The highest first, by the column in `sort`.
fn table(context: &Context, stage: &Stage) -> Vec<Block> {
    let (address, pager, only_failed) =
        (context.address, Pager::of(context.address), context.address.get("only") == Some("failed"));
    let (sorted_by, measure, _) =
        MEASURES.iter().find(|(name, ..)| address.get("sort") == Some(name)).unwrap_or(&MEASURES[0]);
    let rank = |task: &Task| (!only_failed || task.error.is_some()).then(|| measure(task));
    let (tasks, total) = stage.ranked(context.now_ms(), &rank, true, pager.rows());
    let row = |task: Task| {
        let attempt = [
            (task.attempt > 0).then(|| format!("attempt {}", task.attempt)),
            task.is_speculative.then(|| "speculative".into()),
        ];
        let mut cells = vec![
            Cell::link(task.id, &stages::address(context, stage.key()).join(["tasks"]).join([task.id]))
                .above(attempt.into_iter().flatten().collect::<Vec<_>>().join(", ")),
            Cell::status(context.word(task.status.name())),
            Cell::link(task.executor, &executors::address(context, task.executor)).above(task.host),
        ];
        cells.extend(
            MEASURES[..COLUMNS]
                .iter()
                .map(|(_, measure, show)| show(measure(&task)))
                .chain([Cell::long(task.error.unwrap_or_default())]),
        );
        cells
    };
    let first_page = address.with("page", "");
    let sorter = |(name, ..): &Measure| {
        let cell = Cell::number(format!("{name}{}", if name == sorted_by { " ↓" } else { "" }));
        Cell { href: Some(format!("{}#tasks", first_page.with("sort", name))), ..cell }
    };
    let headings = ["Task", "Status", "Executor"]
        .map(Cell::text)
        .into_iter()
        .chain(MEASURES[..COLUMNS].iter().map(sorter))
        .chain([Cell::text("Error")]);
    let filter = |text, only: &str| Link {
        text: String::from(text),
        href: format!("{}#tasks", first_page.with("only", only)),
        is_current: only_failed != only.is_empty(),
    };
    let filters = (stage.counts.failed + stage.counts.killed > 0)
        .then(|| Block::Links(vec![filter("All", ""), filter("Failed or killed", "failed")]));
    filters
        .into_iter()
        .chain([Block::headed(headings.collect(), tasks.map(row), "No task matches.")])
        .chain(pager.links(total))
        .collect()
}

pub(super) fn one(
    context: &Context,
    application: &Application,
    stage: &Stage,
    id: &str,
    page: Page,
) -> Result<Page, Error> {
    let task = id.parse().ok().and_then(|id: u64| stage.tasks(context.now_ms()).find(|task| task.id == id));
    let task = task.ok_or_else(|| Error::Unknown(format!("Stage {} has no task {id}.", stage.label())))?;
    let container = application.executors.get(task.executor).and_then(history::Executor::container);
    let row = vec![
        Cell::link(stage.label(), &stages::address(context, stage.key())),
        Cell::status(context.word(task.status.name())),
        Cell::text(format!(
            "{}, attempt {}{}",
            task.index,
            task.attempt,
            if task.is_speculative { ", speculative" } else { "" }
        )),
        Cell::link(task.executor, &executors::address(context, task.executor)).above(task.host),
        Cell::time(Some(task.launch_ms)),
        Cell::link("shipped logs", &context.base.join(["logs"]).with("q", container.unwrap_or_default())),
    ];
    let about = Block::table(&["Stage", "Status", "Index", "Executor", "Started (UTC)", "Logs"], [row], "");
    let figures = MEASURES
        .iter()
        .filter(|(_, measure, _)| measure(&task) > 0)
        .map(|(name, measure, show)| vec![Cell::text(name), show(measure(&task))]);
    let page = page
        .section(format!("Task {}", task.id), [about])
        .section("Error", task.error.map(|error| Block::Code(error.to_owned())));
    Ok(page.section("Figures", [Block::table(&["Measure", "#Value"], figures, "It has reported none.")]))
}
