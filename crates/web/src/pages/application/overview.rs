//! An application's first page: what went wrong, why it was slow, and its work above its hosts' load.

use std::cmp::Reverse;
use std::ops::Range;

use history::findings::{self, Finding, Subject};
use history::{Application, Dag, Error, Job, JobStatus, Status, units};

use super::{Context, executors, stages};
use crate::pages::load::Load;
use crate::pages::timeline::Span;
use crate::pages::view::{self, Block, Cell, Link, Page, Pager};

const LISTED_FAILURES: usize = 5;
const LISTED_STAGES: usize = 10;

pub(super) async fn show(context: &Context<'_>, page: Page) -> Result<Page, Error> {
    let (application, whole) = (context.opened.as_deref(), context.time_ms());
    let (hosts, shown) = (application.map(Application::hosts).unwrap_or_default(), context.window(&whole)?);
    let load = context.load(&hosts, &whole).await;
    let zoomed = if context.address.get("from").is_some() { Some(context.load(&hosts, &shown).await) } else { None };
    let found = context.in_turn(|| findings::all(&context.listed, application, &load.hosts)).await;
    let findings = match (&found[..], application) {
        ([], None) => None,
        ([], _) => Some(Block::Note("Nothing stands out: no skew, spill, long garbage collection, slow host, lost or idle executors, queue wait or tiny tasks.".into())),
        _ => Some(Block::Findings(found.iter().map(|each| finding(context, each, &load)).collect())),
    };
    let page = page.section("What went wrong", failures(context, application)).section("Findings", findings);
    let page = page
        .section("Timeline", context.timeline(shown, bands(context, application), zoomed.as_ref().unwrap_or(&load)));

    let mut longest: Vec<_> = application
        .iter()
        .flat_map(|application| application.stages.values())
        .filter_map(|stage| Some((stage.time_ms(context.now_ms())?, stage)))
        .collect();
    longest.sort_by_key(|(time_ms, _)| Reverse(time_ms.end.saturating_sub(time_ms.start)));
    let longest = (!longest.is_empty())
        .then(|| stages::table(context, longest.into_iter().take(LISTED_STAGES).map(|(_, stage)| stage)));
    let (dags, pager) = (context.listed.dags(), Pager::of(context.address));
    let headings = ["DAG", "Status", "Submitted (UTC)", "#Waited", "#Ran", "Diagnostics"];
    let dag_table = (!dags.is_empty())
        .then(|| Block::table(&headings, pager.cut(dags.iter()).map(|dag| dag_row(context, dag)), ""));
    Ok(page.section("Longest stages", longest).section("DAGs", dag_table.into_iter().chain(pager.links(dags.len()))))
}

fn failures(context: &Context, application: Option<&Application>) -> Vec<Block> {
    let folded = |who: String, text: &str| {
        let cell = Cell::long(text);
        Block::Folded(Cell { text: format!("{who}: {}", cell.text), ..cell })
    };
    let mut blocks = Vec::from_iter((context.status == Status::Abandoned).then(|| {
        Block::Warning(format!(
            "It has no end on record. Its last sign of life is from {} UTC, so its driver or its cluster probably died then. \
             If it is only idle, its next event shows it as running again.",
            units::time(context.now_ms())
        ))
    }));
    let exit_code = application.and_then(|application| application.summary.exit_code).filter(|code| *code != 0);
    blocks.extend(exit_code.map(|code| Block::Warning(format!("The driver ended with exit code {code}."))));
    let diagnostics = context.listed.yarn.as_ref().map(|yarn| yarn.diagnostics.trim()).filter(|text| !text.is_empty());
    blocks.extend(diagnostics.map(|text| folded("YARN".into(), text)));
    let jobs = application
        .iter()
        .flat_map(|application| application.jobs.values())
        .filter(|job| job.status == JobStatus::Failed);
    let of_jobs =
        jobs.map(|job| (format!("Job {}", job.id), job.failure.as_deref().unwrap_or("the log gives no reason")));
    let of_dags = context
        .listed
        .dags()
        .iter()
        .filter(|dag| !dag.diagnostics.is_empty())
        .map(|dag| (format!("{:.80}", dag.name), &*dag.diagnostics));
    let failed: Vec<_> = of_jobs.chain(of_dags).collect();
    blocks.extend(failed.iter().take(LISTED_FAILURES).map(|(who, text)| folded(who.clone(), text)));
    blocks.extend(
        (failed.len() > LISTED_FAILURES)
            .then(|| Block::Note(format!("{} more have failed.", failed.len() - LISTED_FAILURES))),
    );
    blocks
}

fn finding(context: &Context, finding: &Finding, load: &Load) -> view::Finding {
    let margin_ms = (finding.time_ms.end.saturating_sub(finding.time_ms.start) / 10).max(2000);
    let around = finding.time_ms.start.saturating_sub(margin_ms)..finding.time_ms.end.saturating_add(margin_ms);
    let executors = context.base.join(["executors"]);
    let subject = match &finding.subject {
        Subject::Application => Link::new(
            "other applications",
            &crate::pages::Address::new(["applications"]).with("cluster", &context.listed.cluster),
        ),
        Subject::Executors => Link::new("executors", &executors),
        Subject::Stage(key) => {
            let label = context.opened.as_ref().and_then(|opened| opened.stages.get(key)).map(history::Stage::label);
            Link::new(format!("stage {}", label.unwrap_or_default()), &stages::address(context, *key))
        }
        Subject::Host(host) => {
            Link::new(host, &load.address(&context.listed.cluster, host, &around).unwrap_or(executors))
        }
    };
    let zoom = format!("{}#timeline", context.base.with("from", around.start).with("to", around.end));
    view::Finding { kind: finding.kind, subject, evidence: finding.evidence.clone(), advice: finding.advice, zoom }
}

fn bands(context: &Context, application: Option<&Application>) -> Vec<(&'static str, Vec<Span>)> {
    let until = |start_ms: i64, end_ms: Option<i64>| -> Range<i64> {
        start_ms..end_ms.unwrap_or(context.now_ms()).max(start_ms)
    };
    let wait = context.listed.yarn.iter().filter(|yarn| yarn.launch_time > 0).map(|yarn| Span {
        time_ms: yarn.started_time..yarn.launch_time,
        label: format!("in the queue {}", yarn.queue),
        status: "waiting".into(),
        address: context.base.with("from", yarn.started_time).with("to", yarn.launch_time),
    });
    let dags = context.listed.dags().iter().filter_map(|dag| {
        let time_ms = until(dag.start_ms.or(dag.submitted_ms)?, dag.end_ms);
        let address = context.base.with("from", time_ms.start).with("to", time_ms.end);
        Some(Span { time_ms, label: dag.name.to_string(), status: context.word(&dag.status).into(), address })
    });
    let mut bands = vec![("YARN", wait.collect()), ("DAGs", dags.collect())];
    if let Some(application) = application {
        let job = |job: &Job| {
            let (label, status) =
                (format!("{} · {:.200}", job.id, job.title()), context.word(job.status.name()).into());
            Some(Span {
                time_ms: until(job.start_ms?, job.end_ms),
                label,
                status,
                address: context.base.join(["stages"]).with("job", job.id),
            })
        };
        bands.push(("Jobs", application.jobs.values().filter_map(job).collect()));
        bands.push(("Stages", application.stages.values().filter_map(|stage| stages::span(context, stage)).collect()));
        bands.push(("Executors", executors::spans(context, application)));
    }
    bands
}

fn dag_row(context: &Context, dag: &Dag) -> Vec<Cell> {
    let between = |from: Option<i64>, to: Option<i64>| {
        Cell::duration(from.zip(to).map_or(0, |(from, to)| to.saturating_sub(from)))
    };
    vec![
        Cell::long(&dag.name).above(&dag.id),
        Cell::status(context.word(&dag.status)),
        Cell::time(dag.submitted_ms),
        between(dag.submitted_ms, dag.start_ms),
        between(dag.start_ms, dag.end_ms.or(Some(context.now_ms()))),
        Cell::long(&dag.diagnostics),
    ]
}
