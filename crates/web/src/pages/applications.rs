//! The searchable list of the applications of all clusters.

use chrono::{NaiveDate, NaiveTime};
use history::{ApplicationInfo, ApplicationStatus, Listing, units};
use series::Step;
use service::Error;
use service::applications::{ApplicationFilter, application_types};

use super::view::{Address, Block, Cell, Field, Page, Pager};

const MAX_LISTED_PROBLEMS: usize = 100;
/// The page says when a listing was made if it is older than this.
const STALE_LISTING_MS: i64 = 10_000;

pub(super) fn page(listing: &Listing, address: &Address, now_ms: i64) -> Result<Page, Error> {
    let found = filter(address)?.apply(listing, now_ms);
    let pager = Pager::new(address);
    let rows = pager.select(&found).into_iter().map(|info| row(info, now_ms)).collect();
    let headings = ["Application", "Cluster", "Status", "Type", "User", "Queue", "Started (UTC)", "#Took"];
    let if_empty = if listing.applications.is_empty() {
        "No application is known. An agent ships event logs into the archive, \
         and serve --history DIR reads any directory of them."
    } else {
        "No application matches."
    };

    let mut blocks = vec![search_form(listing, address)];
    if let Some(error) = &listing.failure {
        blocks.push(Block::Warning(format!("Applications may be missing: {error}")));
    }
    blocks.extend(progress_note(listing, now_ms).map(Block::Note));
    blocks.extend(pager.with_links(Block::table(&headings, rows, if_empty), found.len()));
    let page = Page { reloads: listing.pending != Some(0), ..Page::new("Applications") }.section("", blocks);
    if listing.problems.is_empty() {
        return Ok(page);
    }
    let problems = listing.problems.iter().take(MAX_LISTED_PROBLEMS);
    let rows = problems.map(|problem| vec![Cell::long(&problem.url), Cell::long(&problem.cause)]).collect();
    let title = format!("Not readable: {}", units::count(listing.problems.len(), "file"));
    Ok(page.section(&title, vec![Block::table(&["File", "Cause"], rows, "")]))
}

fn filter(address: &Address) -> Result<ApplicationFilter<'_>, Error> {
    let since_ms = midnight_ms(address, "since")?.unwrap_or(i64::MIN);
    let until_ms = midnight_ms(address, "until")?.map_or(i64::MAX, |midnight_ms| midnight_ms + Step::Day.ms());
    Ok(ApplicationFilter {
        text: address.get("q").unwrap_or_default(),
        cluster: address.get("cluster"),
        kind: address.get("type"),
        status: address.get("status"),
        started_ms: since_ms..until_ms,
    })
}

/// The start of the day that the parameter `key` names, in UTC.
fn midnight_ms(address: &Address, key: &str) -> Result<Option<i64>, Error> {
    let Some(text) = address.get(key) else { return Ok(None) };
    let day = NaiveDate::parse_from_str(text, "%Y-%m-%d");
    let day = day.map_err(|_| Error::BadRequest(format!("{key} must be a day like 2026-01-31.")))?;
    Ok(Some(day.and_time(NaiveTime::MIN).and_utc().timestamp_millis()))
}

fn search_form(listing: &Listing, address: &Address) -> Block {
    let any = "";
    let clusters = [any].into_iter().chain(listing.clusters.iter().map(String::as_str));
    let statuses = [any].into_iter().chain(ApplicationStatus::ALL.map(ApplicationStatus::name));
    let mut types = application_types(listing);
    types.insert(any);
    let fields = vec![
        Field::input("Search names, ids, users, queues and diagnostics", "q", "search", address),
        Field::select("Cluster", "cluster", clusters, address),
        Field::select("Status", "status", statuses, address),
        Field::select("Type", "type", types, address),
        Field::input("Started from", "since", "date", address),
        Field::input("to", "until", "date", address),
    ];
    Block::form(address, fields, "Search")
}

/// Tells the reader if the list is incomplete or old.
fn progress_note(listing: &Listing, now_ms: i64) -> Option<String> {
    match listing.pending {
        None => Some("The archive is being listed. This page reloads by itself.".to_owned()),
        Some(0) if now_ms - listing.time_ms <= STALE_LISTING_MS => None,
        Some(0) => Some(format!(
            "As listed at {} UTC. A newer application opens by its address.",
            units::time(listing.time_ms)
        )),
        Some(pending) => Some(format!(
            "The list is not whole yet: {} still to read. This page reloads by itself.",
            units::count(pending, "log")
        )),
    }
}

fn row(info: &ApplicationInfo, now_ms: i64) -> Vec<Cell> {
    let dags = if info.dags().is_empty() { String::new() } else { units::count(info.dags().len(), "DAG") };
    vec![
        Cell::long(info.name()).linked_to(&Address::application(info)).with_aside(&info.id),
        Cell::link(&info.cluster, &Address::cluster(&info.cluster)),
        Cell::status(info.status(now_ms).name()),
        Cell::text(info.kind()).with_aside(dags),
        Cell::text(info.user()),
        Cell::text(info.queue()),
        Cell::time(Some(info.start_ms())),
        Cell::duration(info.until_ms(now_ms).saturating_sub(info.start_ms())),
    ]
}
