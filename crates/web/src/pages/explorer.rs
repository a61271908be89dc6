//! Any metric, for some hosts or for the cluster.

use std::collections::BTreeSet;
use std::ops::Range;

use history::{Error, units};
use series::{Change, HOST_APP, Metadata, Metric, Name, Scope, Selection, Statistic, Step, Treatment};
use store::Store;

use super::chart::{Chart, Line, Unit};
use super::load::{self, NO_METRICS};
use super::timeline::Timeline;
use super::view::{Block, Field, Form, Link, Page};
use super::{Address, now_ms, window};
use crate::AppState;
use crate::clusters::unreadable;

const STATISTICS: [(&str, Statistic); 4] =
    [("mean", Statistic::Mean), ("max", Statistic::Max), ("min", Statistic::Min), ("total", Statistic::Total)];
const MAX_SUGGESTIONS: usize = 3000;
const MAX_MATCHES: usize = 30;

pub(super) async fn page(site: &AppState, cluster: &str, address: &Address) -> Result<Page, Error> {
    let page = Page { parents: vec![Link::new(cluster, &Address::new(["clusters", cluster]))], ..Page::new("Metrics") };
    let Some(store) = site.store_of(cluster).await? else {
        return Ok(page.section("", [Block::Note(NO_METRICS.into())]));
    };
    let (app, asked) = (address.get("app").unwrap_or(HOST_APP), address.get("metric"));
    let (apps, names, known): (Vec<Name>, BTreeSet<Name>, Vec<(Metric, Metadata)>) = store.directory(|all| {
        let of_app = || all.metrics_from(app, "");
        let known = of_app()
            .filter(|(metric, _)| asked == Some(&*metric.name))
            .map(|(metric, metadata)| (metric.clone(), metadata.clone()));
        (all.apps().cloned().collect(), of_app().map(|(metric, _)| metric.name.clone()).collect(), known.collect())
    });
    let mut fields = vec![
        Field::select("App", "app", apps, &address.with("app", app)),
        Field::input("Metric", "metric", "search", address).offering(names.iter().take(MAX_SUGGESTIONS)),
        Field::input("Hosts (empty for the cluster; * for each)", "hosts", "text", address)
            .offering(load::hosts_of(&store)),
        Field::select("Statistic", "statistic", STATISTICS.map(|(name, _)| name), address),
        Field::select("As", "as", ["value", "rate"], address),
    ];
    fields.extend(window::fields(address));
    let mut blocks = vec![Block::Form(Form { action: address.path(), fields, button: "Show" })];
    if known.is_empty() {
        let part = asked.unwrap_or_default().to_lowercase();
        let similar: Vec<Link> = names
            .iter()
            .filter(|name| name.to_lowercase().contains(&part))
            .take(MAX_MATCHES)
            .map(|name| Link::new(name, &address.with("metric", name)))
            .collect();
        blocks.push(Block::Note(match asked {
            Some(asked) => format!("{app} has never reported a metric called {asked}."),
            None => format!("{app} has {}. Type a part of a name, or pick one.", units::count(names.len(), "metric")),
        }));
        blocks.push(Block::Links(similar));
    } else {
        blocks.extend(chart(&store, &known, window::chosen(address, &store)?, address).await?);
    }
    Ok(page.section("", blocks))
}

/// `known` has the metric once for each instance.
async fn chart(
    store: &Store,
    known: &[(Metric, Metadata)],
    time_ms: Range<i64>,
    address: &Address,
) -> Result<Vec<Block>, Error> {
    let (metric, metadata) = &known[0];
    let reporters: Vec<Name> = store.directory(|all| {
        all.hosts.iter().filter(|(_, host)| host.has_run(&metric.app)).map(|(name, _)| name.clone()).collect()
    });
    let is_transient = metadata.details.treatment == Treatment::Transient;
    let asked: Vec<&str> = address
        .get("hosts")
        .or(is_transient.then_some("*"))
        .unwrap_or_default()
        .split([',', ' '])
        .filter(|host| !host.is_empty())
        .collect();
    let hosts: BTreeSet<Name> = reporters
        .into_iter()
        .filter(|host| asked.iter().any(|asked| *asked == "*" || asked.eq_ignore_ascii_case(host)))
        .collect();
    let finest = if asked.is_empty() { Step::Slice } else { Step::Raw };
    let step = if is_transient {
        Step::Raw
    } else {
        window::step(
            store,
            &time_ms,
            known.len() * hosts.len().max(1),
            finest,
            finest == Step::Raw && *metric.app == *HOST_APP,
        )
    };
    let statistic =
        STATISTICS.iter().find(|(name, _)| address.get("statistic") == Some(name)).unwrap_or(&STATISTICS[0]);
    let if_empty = match metadata.details.treatment {
        Treatment::Filtered => "The collector's filters drop this metric's points.".to_owned(),
        _ if hosts.is_empty() && !asked.is_empty() => {
            format!("No host called {} has reported for {}.", asked.join(" or "), metric.app)
        }
        _ if metadata.start_ms > time_ms.end => {
            format!("This metric begins later, at {} UTC.", units::time(metadata.start_ms))
        }
        _ if store.horizon_ms(step, now_ms()) > time_ms.end => {
            "This period is past the archive's retention.".to_owned()
        }
        _ => load::why_empty(store, &time_ms),
    };
    let selection = Selection {
        scope: if asked.is_empty() { Scope::Cluster(Name::default()) } else { Scope::Hosts(hosts) },
        step,
        statistic: if statistic.1 == Statistic::Total && !asked.is_empty() { Statistic::Mean } else { statistic.1 },
        change: (address.get("as") == Some("rate")).then_some(Change::Rate),
        ..Selection::raw(
            known.iter().map(|(metric, _)| metric.clone()).collect(),
            BTreeSet::new(),
            window::widened(&time_ms, step),
        )
    };
    let lines = store.select(selection, now_ms()).await.map_err(unreadable)?.into_iter().map(|series| {
        let who = if asked.is_empty() { format!("{} of all hosts", statistic.0) } else { series.host.to_string() };
        Line {
            label: format!("{who} {}", series.metric.instance).trim_end().to_owned(),
            href: None,
            points: series.points,
        }
    });
    let chart = Chart::new(&metric.name, Unit::Plain, lines.collect(), &time_ms, &if_empty);
    Ok([Timeline::block(address, time_ms, Vec::new(), vec![chart])]
        .into_iter()
        .chain(window::describe(step).map(|note| Block::Note(note.into())))
        .collect())
}
