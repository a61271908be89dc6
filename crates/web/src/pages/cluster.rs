//! Clusters and their hosts.

use std::collections::{BTreeMap, BTreeSet};

use history::{Error, Listing, units};
use series::{Name, Point, Scope, Step};
use store::Store;

use super::chart::{Chart, Line, Unit};
use super::load::{self, Load, NO_METRICS};
use super::timeline::Timeline;
use super::view::{Block, Cell, Field, Form, Link, Page, Pager};
use super::{Address, now_ms, window};
use crate::AppState;

const RECENT_MS: i64 = 5 * 60_000;
/// A new recording reloads by itself until it has this many points to show.
const POINTS_WORTH_A_LOOK: usize = 12;
const RECENT_METRICS: [&str; 7] =
    ["cpu_idle", "mem_free", "mem_total", "load_one", "disk_percent", "logs_lag_seconds", "logs_behind"];

/// A title, a unit, what turns a value into that unit, and metrics with their labels.
type Recipe = (&'static str, Unit, f64, &'static [(&'static str, &'static str)]);

const HOST_CHARTS: [Recipe; 7] = [
    (
        "CPU",
        Unit::Percent,
        1.0,
        &[("cpu_user", "user"), ("cpu_system", "system"), ("cpu_wio", "I/O wait"), ("cpu_steal", "stolen")],
    ),
    (
        "Memory",
        Unit::Bytes(""),
        1024.0,
        &[("mem_used", "used"), ("mem_cached", "cached"), ("mem_total", "total"), ("swap_used", "swap used")],
    ),
    (
        "Load",
        Unit::Plain,
        1.0,
        &[("load_one", "1 minute"), ("load_five", "5 minutes"), ("load_fifteen", "15 minutes"), ("cpu_num", "CPUs")],
    ),
    ("Disk", Unit::Bytes("/s"), 1.0, &[("read_bps", "read"), ("write_bps", "written")]),
    ("Disk use", Unit::Percent, 1.0, &[("disk_busy_percent", "busiest disk"), ("disk_percent", "space")]),
    ("Network", Unit::Bytes("/s"), 1.0, &[("bytes_in", "received"), ("bytes_out", "sent")]),
    (
        "Stalls",
        Unit::Percent,
        1.0,
        &[("pressure_cpu_some", "for CPU"), ("pressure_memory_some", "for memory"), ("pressure_io_some", "for I/O")],
    ),
];

pub(super) fn list(listing: &Listing) -> Page {
    let mut by_cluster: BTreeMap<&str, (usize, Option<i64>)> =
        listing.clusters.iter().map(|name| (&**name, (0, None))).collect();
    for listed in listing.applications.iter() {
        let (applications, newest_ms) = by_cluster.entry(&listed.cluster).or_default();
        (*applications, *newest_ms) = (*applications + 1, (*newest_ms).max(Some(listed.start_ms())));
    }
    let rows = by_cluster.into_iter().map(|(name, (applications, newest_ms))| {
        let applications =
            Cell::number(units::number(applications as u64)).to(&Address::new(["applications"]).with("cluster", name));
        vec![Cell::link(name, &Address::new(["clusters", name])), Cell::time(newest_ms), applications]
    });
    let table =
        Block::table(&["Cluster", "Newest application (UTC)", "#Applications"], rows, "The archive is being listed.");
    Page { reloads: listing.pending != Some(0), ..Page::new("Clusters") }.section("", [table])
}

pub(super) async fn overview(site: &AppState, cluster: &str, address: &Address) -> Result<Page, Error> {
    let mut page = Page { parents: vec![Link::new("Clusters", &Address::new(["clusters"]))], ..Page::new(cluster) };
    page.facts.push(("Applications", Cell::link("list", &Address::new(["applications"]).with("cluster", cluster))));
    let Some(store) = site.store_of(cluster).await? else {
        return Ok(page.section("", [Block::Note(NO_METRICS.into())]));
    };
    page.facts.extend(facts(&store));
    let (time_ms, pager) = (window::chosen(address, &store)?, Pager::of(address));
    let load = Load::read(Some(&store), &BTreeSet::new(), &time_ms).await?;
    let form = Block::Form(Form { action: address.path(), fields: window::fields(address).into(), button: "Show" });
    let timeline = Timeline::block(address, time_ms.clone(), Vec::new(), load.charts(cluster, &time_ms));

    let hosts: Vec<(Name, Vec<Name>)> = store.directory(|names| {
        names
            .hosts
            .iter()
            .map(|(name, host)| {
                (name.clone(), Vec::from_iter(host.apps.iter().map(|(app, _)| app.clone()).collect::<BTreeSet<_>>()))
            })
            .collect()
    });
    let scope = Scope::Hosts(hosts.iter().map(|(name, _)| name.clone()).collect());
    let found = load::select(&store, RECENT_METRICS, scope, &(time_ms.end - RECENT_MS..time_ms.end), Step::Raw).await?;
    let last_points = found.iter().filter_map(|series| {
        Some(((&*series.host, &*series.metric.name), *series.points.iter().rfind(|point| point.time_ms < time_ms.end)?))
    });
    let last: BTreeMap<(&str, &str), Point> = last_points.collect();
    let lag = |host: &str| last.get(&(host, "logs_lag_seconds")).map_or(-1.0, |point| point.value);
    let mut hosts: Vec<_> = hosts.iter().collect();
    hosts.sort_by(|(a, _), (b, _)| lag(b).total_cmp(&lag(a)));
    let rows = pager
        .cut(hosts.iter())
        .map(|(host, apps)| host_row(&address.join(["hosts", host]).with("page", ""), host, apps, &last));
    let headings =
        ["Host", "Last point (UTC)", "#CPU", "#Memory", "#Load", "#Disks full", "#Shipping lag", "#Logs behind"];
    let table = Block::table(
        &headings,
        rows,
        "No host has reported yet. Start howdah agent --collector with this address on each node.",
    );
    let note = Block::Note("As of the period's end. Only hosts that ship logs have a lag, and they come first.".into());
    let page = page.section("", [form, timeline].into_iter().chain(load.notes.into_iter().map(Block::Note)));
    Ok(page.section(units::count(hosts.len(), "host"), [table, note].into_iter().chain(pager.links(hosts.len()))))
}

fn host_row(address: &Address, host: &str, apps: &[Name], last: &BTreeMap<(&str, &str), Point>) -> Vec<Cell> {
    let [idle, free, total, load, disks, lag, behind] =
        RECENT_METRICS.map(|name| last.get(&(host, name)).map(|point| point.value));
    let (percent, seen_ms) = (
        |value: Option<f64>| Cell::number(value.map(|value| format!("{value:.0} %")).unwrap_or_default()),
        RECENT_METRICS.iter().filter_map(|name| last.get(&(host, name))).map(|point| point.time_ms).max(),
    );
    vec![
        Cell::link(host, address).above(apps.join(", ")),
        if seen_ms.is_some() { Cell::time(seen_ms) } else { Cell::status("silent") },
        percent(idle.map(|idle| 100.0 - idle)),
        percent(free.zip(total).map(|(free, total)| 100.0 - free / total.max(1.0) * 100.0)),
        Cell::number(load.map(|load| format!("{load:.1}")).unwrap_or_default()),
        percent(disks),
        Cell::number(lag.map(|seconds| format!("{seconds:.0} s")).unwrap_or_default()),
        Cell::number(behind.map(|logs| format!("{logs:.0}")).unwrap_or_default()),
    ]
}

/// With no `host` it is this machine, or else the first one.
pub(super) async fn host(site: &AppState, cluster: &str, host: Option<&str>, address: &Address) -> Result<Page, Error> {
    let store = site.store_of(cluster).await?.ok_or_else(|| Error::Unknown(NO_METRICS.into()))?;
    let hosts = load::hosts_of(&store);
    let Some(host) =
        host.map(Name::from).or_else(|| hosts.iter().find(|host| **host == site.own_host).or(hosts.first()).cloned())
    else {
        let note = "Start howdah agent --collector with this address on each node. This page reloads by itself.";
        return Ok(Page { reloads: true, facts: facts(&store), ..Page::new("No host has reported yet") }
            .section("", [Block::Note(note.into())]));
    };
    let (address, time_ms) = (address.at(["clusters", cluster, "hosts", &host]), window::chosen(address, &store)?);
    let (step, names) = (
        window::step(&store, &time_ms, 20, Step::Raw, true),
        HOST_CHARTS.iter().flat_map(|recipe| recipe.3).map(|(name, _)| *name).collect::<Vec<_>>(),
    );
    let found = load::select(&store, names, Scope::Hosts([host.clone()].into()), &time_ms, step).await?;
    let if_empty = match (hosts.contains(&host), found.is_empty()) {
        (false, _) => format!("No agent has reported as {host}."),
        (true, true) => load::why_empty(&store, &time_ms),
        (true, false) => "This host's agent has not reported these metrics in this period.".into(),
    };
    let chart = |(title, unit, factor, lines): &Recipe| {
        let line = |(name, label): &(&str, &str)| {
            let points =
                found.iter().find(|series| *series.metric.name == **name).into_iter().flat_map(|series| &series.points);
            Line {
                label: (*label).to_owned(),
                href: None,
                points: points.map(|point| Point { value: point.value * factor, ..*point }).collect(),
            }
        };
        Chart::new(title, *unit, lines.iter().map(line).collect(), &time_ms, &if_empty)
    };
    let is_new =
        time_ms.end > now_ms() - RECENT_MS && found.iter().all(|series| series.points.len() < POINTS_WORTH_A_LOOK);
    let page = Page {
        parents: vec![Link::new(cluster, &Address::new(["clusters", cluster]))],
        facts: facts(&store),
        reloads: is_new && ["end", "from"].iter().all(|key| address.get(key).is_none()),
        ..Page::new(&host)
    };
    let fields: Vec<Field> = window::fields(&address).into();
    let timeline = Timeline::block(&address, time_ms.clone(), Vec::new(), HOST_CHARTS.iter().map(chart).collect());
    let blocks = [Block::Form(Form { action: address.path(), fields, button: "Show" }), timeline];
    Ok(page.section("", blocks.into_iter().chain(window::describe(step).map(|note| Block::Note(note.into())))))
}

fn facts(store: &Store) -> Vec<(&'static str, Cell)> {
    let time = |time_ms: Option<i64>| {
        Cell::text(time_ms.map_or("none yet".into(), |time_ms| format!("{} UTC", units::time(time_ms))))
    };
    vec![("Newest point", time(store.last_ms())), ("Last upload", time(store.last_upload_ms()))]
}
