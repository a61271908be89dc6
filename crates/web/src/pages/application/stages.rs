//! Tables of jobs and stages.

use history::{Application, Counts, Job, Stage, TaskMetric, TaskMetrics, units};

use super::Context;
use crate::pages::Address;
use crate::pages::timeline::Span;
use crate::pages::view::{Block, Cell, Page, Pager};

/// Of [`figure_cells`].
pub(super) const FIGURE_HEADINGS: [&str; 6] =
    ["#GC", "#Input", "#Shuffle read", "#Shuffle write", "#Output", "#Spilled"];

pub(super) fn jobs(context: &Context, application: &Application, page: Page) -> Page {
    let pager = Pager::of(context.address);
    let table = job_table(context, pager.cut(application.jobs.values().rev()));
    page.section(
        units::count(application.jobs.len(), "job"),
        [table].into_iter().chain(pager.links(application.jobs.len())),
    )
}

pub(super) fn job_table<'a>(context: &Context, jobs: impl Iterator<Item = &'a Job>) -> Block {
    let row = |job: &Job| {
        let stages = context.base.join(["stages"]).with("job", job.id);
        vec![
            Cell::link(job.id, &stages),
            Cell::long(job.title()).to(&stages).above(job.group.as_deref().unwrap_or_default()),
            Cell::status(context.word(job.status.name())),
            Cell::time(job.start_ms),
            Cell::duration(
                job.start_ms.map_or(0, |start_ms| job.end_ms.unwrap_or(context.now_ms()).saturating_sub(start_ms)),
            ),
            progress(&job.counts, job.planned_tasks.saturating_sub(job.skipped_tasks)),
            job.execution
                .map(|id| Cell::link(format!("query {id}"), &context.base.join(["sql"]).join([id])))
                .unwrap_or_default(),
            Cell::long(job.failure.as_deref().unwrap_or_default()),
        ]
    };
    Block::table(
        &["Job", "Description", "Status", "Started (UTC)", "#Took", "#Tasks", "SQL", "Failure"],
        jobs.map(row),
        "No job has started.",
    )
}

/// All, or those of the job in the address.
pub(super) fn all(context: &Context, application: &Application, page: Page) -> Page {
    let job = context.address.get("job").and_then(|id| application.jobs.get(&id.parse().ok()?));
    let stages: Vec<&Stage> = application
        .stages
        .values()
        .rev()
        .filter(|stage| job.is_none_or(|job| job.stages.contains(&stage.key().0)))
        .collect();
    let (pager, page) =
        (Pager::of(context.address), page.section("Job", job.map(|job| job_table(context, [job].into_iter()))));
    page.section(
        units::count(stages.len(), "stage"),
        [table(context, pager.cut(stages.iter().copied()))].into_iter().chain(pager.links(stages.len())),
    )
}

pub(super) fn table<'a>(context: &Context, stages: impl Iterator<Item = &'a Stage>) -> Block {
    let row = |stage: &Stage| {
        let (address, time_ms) = (address(context, stage.key()), stage.time_ms(context.now_ms()));
        let reason = stage.failure().map(|failure| Cell::long(failure).text);
        let mut cells = vec![
            Cell::link(stage.label(), &address),
            Cell::long(title(stage)).to(&address).above(reason.unwrap_or_default()),
            Cell::status(context.word(stage.status.name())),
            Cell::time(time_ms.as_ref().map(|time_ms| time_ms.start)),
            Cell::duration(time_ms.map_or(0, |time_ms| time_ms.end.saturating_sub(time_ms.start))),
            progress(&stage.counts, stage.planned_tasks()),
        ];
        cells.extend(figure_cells(&stage.figures));
        cells
    };
    let headings = [["Stage", "Description", "Status", "Started (UTC)", "#Took", "#Tasks"], FIGURE_HEADINGS].concat();
    Block::table(&headings, stages.map(row), "No stage has been planned.")
}

pub(super) fn figure_cells(figures: &TaskMetrics) -> [Cell; 6] {
    [
        Cell::duration(figures[TaskMetric::GcTime]),
        Cell::size(figures[TaskMetric::InputBytes]),
        Cell::size(figures.shuffle_bytes_read()),
        Cell::size(figures[TaskMetric::ShuffleBytesWritten]),
        Cell::size(figures[TaskMetric::OutputBytes]),
        Cell::size(figures[TaskMetric::DiskSpilled]),
    ]
}

pub(super) fn progress(counts: &Counts, planned: u32) -> Cell {
    let odd = [(counts.failed, "failed"), (counts.killed, "killed")].into_iter().filter(|(tasks, _)| *tasks > 0);
    let done = if counts.succeeded == planned {
        units::number(planned)
    } else {
        format!("{} of {}", units::number(counts.succeeded), units::number(planned))
    };
    Cell::number(done)
        .above(odd.map(|(tasks, word)| format!("{} {word}", units::number(tasks))).collect::<Vec<_>>().join(", "))
}

pub(super) fn span(context: &Context, stage: &Stage) -> Option<Span> {
    let (label, status) =
        (format!("{} · {:.200}", stage.label(), title(stage)), context.word(stage.status.name()).into());
    Some(Span { time_ms: stage.time_ms(context.now_ms())?, label, status, address: address(context, stage.key()) })
}

pub(super) fn address(context: &Context, (id, attempt): (i32, i32)) -> Address {
    context.base.join(["stages"]).join([id, attempt])
}

pub(super) fn title(stage: &Stage) -> &str {
    stage.description.as_deref().unwrap_or(stage.name())
}
