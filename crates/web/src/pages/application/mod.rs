//! The views of one application.

mod executors;
mod overview;
mod sql;
mod stages;
mod tasks;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use history::{Application, ApplicationInfo, Error, Opened, Status, units};
use store::Store;
use tokio::task::block_in_place;

use super::applications::address_of;
use super::load::Load;
use super::timeline::{Span, Timeline};
use super::view::{Block, Cell, Field, Form, Link, Page};
use super::{Address, logs, now_ms, window};
use crate::AppState;

const TABS: [(&str, &str); 7] = [
    ("Timeline", ""),
    ("Jobs", "jobs"),
    ("Stages", "stages"),
    ("Executors", "executors"),
    ("SQL", "sql"),
    ("Environment", "environment"),
    ("Logs", "logs"),
];

/// What all views of an application know.
struct Context<'a> {
    site: &'a AppState,
    listed: ApplicationInfo,
    /// `None` if it has no event log.
    opened: Option<Opened>,
    status: Status,
    /// Of the application, with its attempt.
    base: Address,
    /// Of this view.
    address: &'a Address,
}

pub(super) async fn page(
    site: &AppState,
    cluster: &str,
    id: &str,
    path: &[&str],
    address: &Address,
) -> Result<Page, Error> {
    let all = site.history.find(Some(cluster), id, address.get("attempt")).await?;
    let opened = match all.attempt(address.get("attempt")) {
        Err(_) if all.attempts.is_empty() => None,
        attempt => Some(site.history.open(&all, attempt?).await?),
    };
    let listed = opened.as_ref().map_or_else(|| (*all).clone(), |opened| all.as_opened(opened));
    let base = address_of(&listed).with("attempt", address.get("attempt").unwrap_or_default());
    let context = Context { site, status: listed.status(now_ms()), listed, opened, base, address };
    let page = context.frame(&all, path.first().copied().unwrap_or_default());
    match (path, context.opened.as_deref()) {
        ([], _) => overview::show(&context, page).await,
        (["logs"], _) => context.logs(page).await,
        (["jobs"], Some(application)) => Ok(stages::jobs(&context, application, page)),
        (["stages"], Some(application)) => Ok(stages::all(&context, application, page)),
        (["stages", id, attempt, rest @ ..], Some(application)) => {
            let stage = id.parse().ok().zip(attempt.parse().ok()).and_then(|key| application.stages.get(&key));
            let stage = stage.ok_or_else(|| Error::Unknown(format!("The application has no stage {id}.{attempt}.")))?;
            match rest {
                [] => tasks::of_stage(&context, application, stage, page).await,
                ["tasks", id] => context.in_turn(|| tasks::one(&context, application, stage, id, page)).await,
                _ => Err(Error::Unknown("A stage has no such page.".into())),
            }
        }
        (["executors"], Some(application)) => Ok(executors::all(&context, application, page)),
        (["executors", id], Some(application)) => executors::one(&context, application, id, page).await,
        (["sql"], Some(application)) => Ok(sql::all(&context, application, page)),
        (["sql", id], Some(application)) => context.in_turn(|| sql::one(&context, application, id, page)).await,
        (["environment"], Some(application)) => Ok(environment(&context, application, page)),
        _ => Err(Error::Unknown("The application has no such page.".into())),
    }
}

impl Context<'_> {
    /// The heading, facts and tabs.
    fn frame(&self, all: &ApplicationInfo, tab: &str) -> Page {
        let (listed, time_ms) = (&self.listed, self.time_ms());
        let mut facts = vec![
            ("Id", Cell::text(&listed.id)),
            ("User", Cell::text(listed.user())),
            ("Queue", Cell::text(listed.queue())),
            ("Started", Cell::text(format!("{} UTC", units::time(time_ms.start)))),
            ("Took", Cell::text(units::duration(time_ms.end.saturating_sub(time_ms.start)))),
            (
                "Type",
                Cell::text(
                    self.opened
                        .as_ref()
                        .map_or(listed.kind().to_owned(), |opened| format!("Spark {}", opened.summary.spark_version)),
                ),
            ),
        ];
        for id in all
            .attempts
            .iter()
            .filter_map(|attempt| attempt.summary.attempt.as_ref())
            .filter(|_| all.attempts.len() > 1)
        {
            let is_shown = self.opened.as_ref().is_some_and(|opened| opened.summary.attempt.as_ref() == Some(id));
            facts.push(if is_shown {
                ("Attempt", Cell::text(id))
            } else {
                ("Other attempt", Cell::link(id, &self.base.with("attempt", id)))
            });
        }
        facts.retain(|(_, cell)| !cell.text.is_empty());
        let tabs = TABS.iter().filter(|(_, name)| self.opened.is_some() || matches!(*name, "" | "logs"));
        let link = |(title, name): &(&str, &str)| {
            Link::new(title, &self.base.join(Some(name).filter(|name| !name.is_empty()))).current_if(*name == tab)
        };
        let page = Page {
            parents: vec![
                Link::new("Applications", &Address::new(["applications"])),
                Link::new(&listed.cluster, &Address::new(["clusters", &listed.cluster])),
            ],
            status: Some(Cell::status(self.status.name())),
            facts,
            tabs: tabs.map(link).collect(),
            ..Page::new(format!("{:.300}", listed.name()))
        };
        page.section("", self.opened.iter().flat_map(Opened::flaws).map(Block::Warning))
    }

    fn time_ms(&self) -> Range<i64> {
        self.listed.start_ms()..self.listed.until_ms(now_ms())
    }

    /// Up to when something with no end has run.
    fn now_ms(&self) -> i64 {
        self.time_ms().end
    }

    /// Nothing runs in an application that has ended.
    fn word<'w>(&self, status: &'w str) -> &'w str {
        let is_running = matches!(status, "RUNNING" | "ACTIVE" | "GET RESULT");
        if is_running && self.status != Status::Running { "unfinished" } else { status }
    }

    /// For work that grows with the number of tasks.
    async fn in_turn<T>(&self, work: impl FnOnce() -> T) -> T {
        let _turn = self.site.sorting.acquire().await;
        block_in_place(work)
    }

    /// The log is still worth showing when the metrics cannot be read.
    async fn load(&self, hosts: &BTreeSet<&str>, time_ms: &Range<i64>) -> Load {
        let store: Result<Option<Arc<Store>>, Error> = self.site.store_of(&self.listed.cluster).await;
        async { Load::read(store?.as_deref(), hosts, time_ms).await }.await.unwrap_or_else(|error| Load::failed(&error))
    }

    /// `whole` with a little room on each side, unless the address zooms.
    fn window(&self, whole: &Range<i64>) -> Result<Range<i64>, Error> {
        let margin_ms = whole.end.saturating_sub(whole.start) / 100 + 1;
        window::zoomed(self.address, whole.start.saturating_sub(margin_ms)..whole.end.saturating_add(margin_ms))
    }

    fn timeline(&self, time_ms: Range<i64>, bands: Vec<(&'static str, Vec<Span>)>, load: &Load) -> Vec<Block> {
        let charts = load.charts(&self.listed.cluster, &time_ms);
        [Timeline::block(self.address, time_ms, bands, charts)]
            .into_iter()
            .chain(load.notes.iter().cloned().map(Block::Note))
            .collect()
    }

    async fn logs(&self, page: Page) -> Result<Page, Error> {
        let mut own = Vec::new();
        if let Some(attempt) = self.listed.attempts.first() {
            own.push(Block::Code(attempt.place()));
            let parts = ["api", "v1", "applications", &self.listed.id]
                .into_iter()
                .chain(attempt.summary.attempt.as_deref())
                .chain(["logs"]);
            let download = Link::new("Download", &Address::new(parts).with("cluster", &self.listed.cluster));
            own.extend(self.site.gives_raw_logs.then(|| Block::Links(vec![download])));
        }
        let hosts = self.opened.as_deref().map(Application::hosts).unwrap_or_default();
        Ok(page
            .section("Event log", own)
            .section("Container and daemon logs", logs::of(self.site, &self.listed, &hosts, self.address).await?))
    }
}

fn environment(context: &Context, application: &Application, page: Page) -> Page {
    let (address, part) = (context.address, context.address.get("q").unwrap_or_default().to_lowercase());
    let fields = vec![
        Field::input("Part of a name or a value", "q", "search", address),
        Field::input("", "attempt", "hidden", address),
    ];
    let page = page.section("", [Block::Form(Form { action: address.path(), fields, button: "Filter" })]);
    application.environment().into_iter().filter(|(_, settings)| !settings.is_empty()).fold(
        page,
        |page, (title, settings)| {
            let wanted =
                settings.iter().filter(|(name, value)| format!("{name}={value}").to_lowercase().contains(&part));
            page.section(
                title,
                [Block::table(
                    &["Name", "Value"],
                    wanted.map(|(name, value)| vec![Cell::long(name), Cell::long(value)]),
                    "None matches.",
                )],
            )
        },
    )
}
