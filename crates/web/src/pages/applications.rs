//! The list of applications.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use chrono::NaiveDate;
use history::{ApplicationInfo, Error, Listing, Status, units};
use series::Step;

use super::view::{Block, Cell, Field, Form, Page, Pager};
use super::{Address, now_ms};
use crate::AppState;

/// After this, the page shows what has been read so far.
const PATIENCE: Duration = Duration::from_secs(2);
const LISTED_PROBLEMS: usize = 100;
const OLD_LISTING_MS: i64 = 10_000;

pub(super) async fn listing(site: &AppState) -> Arc<Listing> {
    tokio::time::timeout(PATIENCE, site.history.list()).await.unwrap_or_else(|_| site.history.known())
}

pub(super) fn address_of(listed: &ApplicationInfo) -> Address {
    Address::new(["clusters", &listed.cluster, "applications", &listed.id])
}

pub(super) fn page(listing: &Listing, address: &Address) -> Result<Page, Error> {
    let (now_ms, query) = (now_ms(), address.get("q").unwrap_or_default().to_lowercase());
    let day_ms = |key| {
        let day = address.get(key).map(|text| NaiveDate::parse_from_str(text, "%Y-%m-%d")).transpose();
        let day = day.map_err(|_| Error::BadRequest(format!("{key} must be a day like 2026-01-31.")))?;
        Ok::<_, Error>(day.map(|day| day.and_time(chrono::NaiveTime::MIN).and_utc().timestamp_millis()))
    };
    let started =
        day_ms("since")?.unwrap_or(i64::MIN)..day_ms("until")?.map_or(i64::MAX, |day_ms| day_ms + Step::Day.ms());
    let is_wanted = |listed: &&ApplicationInfo| {
        let exact = [("cluster", &*listed.cluster), ("type", listed.kind()), ("status", listed.status(now_ms).name())];
        exact.iter().all(|(key, value)| address.get(key).is_none_or(|asked| asked.eq_ignore_ascii_case(value)))
            && started.contains(&listed.start_ms())
            && (query.is_empty() || has_words(listed, &query, now_ms))
    };
    let (found, pager): (Vec<&ApplicationInfo>, _) =
        (listing.applications.iter().map(|listed| &**listed).filter(is_wanted).collect(), Pager::of(address));

    let kinds: BTreeSet<&str> = listing.applications.iter().map(|listed| listed.kind()).chain([""]).collect();
    let fields = vec![
        Field::input("Search names, ids, users, queues and diagnostics", "q", "search", address),
        Field::select(
            "Cluster",
            "cluster",
            [""].into_iter().chain(listing.clusters.iter().map(String::as_str)),
            address,
        ),
        Field::select("Status", "status", [""].into_iter().chain(Status::ALL.map(Status::name)), address),
        Field::select("Type", "type", kinds, address),
        Field::input("Started from", "since", "date", address),
        Field::input("to", "until", "date", address),
    ];
    let state = match listing.pending {
        None => Some("The archive is being listed. This page reloads by itself.".to_owned()),
        Some(0) => (now_ms - listing.time_ms > OLD_LISTING_MS).then(|| {
            format!("As listed at {} UTC. A newer application opens by its address.", units::time(listing.time_ms))
        }),
        Some(pending) => Some(format!(
            "The list is not whole yet: {} still to read. This page reloads by itself.",
            units::count(pending, "log")
        )),
    };
    let if_empty = if listing.applications.is_empty() {
        "No application is known. An agent ships event logs into the archive, and serve --history DIR reads any directory of them."
    } else {
        "No application matches."
    };
    let headings = ["Application", "Cluster", "Status", "Type", "User", "Queue", "Started (UTC)", "#Took"];
    let table = Block::table(&headings, pager.cut(found.iter()).map(|listed| row(listed, now_ms)), if_empty);
    let blocks = [Block::Form(Form { action: address.path(), fields, button: "Search" })].into_iter();
    let blocks = blocks
        .chain(listing.failure.as_ref().map(|error| Block::Warning(format!("Applications may be missing: {error}"))));
    let page = Page { reloads: listing.pending != Some(0), ..Page::new("Applications") };
    let page = page.section("", blocks.chain(state.map(Block::Note)).chain([table]).chain(pager.links(found.len())));
    let problems = listing
        .problems
        .iter()
        .take(LISTED_PROBLEMS)
        .map(|problem| vec![Cell::long(&problem.place), Cell::long(&problem.cause)]);
    let title = format!("Not readable: {}", units::count(listing.problems.len(), "file"));
    Ok(page.section(title, (!listing.problems.is_empty()).then(|| Block::table(&["File", "Cause"], problems, ""))))
}

fn has_words(listed: &ApplicationInfo, query: &str, now_ms: i64) -> bool {
    let diagnostics = listed.yarn.as_ref().map_or("", |yarn| &yarn.diagnostics);
    let mut texts = vec![
        &*listed.cluster,
        &listed.id,
        listed.name(),
        listed.user(),
        listed.queue(),
        listed.kind(),
        listed.status(now_ms).name(),
        diagnostics,
    ];
    texts.extend(listed.dags().iter().flat_map(|dag| [&*dag.id, &dag.name]));
    let text = texts.join("\n").to_lowercase();
    query.split_whitespace().all(|word| text.contains(word))
}

fn row(listed: &ApplicationInfo, now_ms: i64) -> Vec<Cell> {
    let dags = (!listed.dags().is_empty()).then(|| units::count(listed.dags().len(), "DAG"));
    vec![
        Cell::long(listed.name()).to(&address_of(listed)).above(&listed.id),
        Cell::link(&listed.cluster, &Address::new(["clusters", &listed.cluster])),
        Cell::status(listed.status(now_ms).name()),
        Cell::text(listed.kind()).above(dags.unwrap_or_default()),
        Cell::text(listed.user()),
        Cell::text(listed.queue()),
        Cell::time(Some(listed.start_ms())),
        Cell::duration(listed.until_ms(now_ms).saturating_sub(listed.start_ms())),
    ]
}
