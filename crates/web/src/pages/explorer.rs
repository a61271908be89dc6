//! The page on which any metric can be chosen and charted.

use series::HOST_APP;
use service::metrics::{MetricNames, MetricQuery, NO_METRICS, STATISTICS};
use service::{Error, Service};

use super::view::{Address, Block, Field, Link, Page, plots_timeline, window};

/// The most names that are shown as buttons.
const MAX_MATCHES: usize = 30;

pub(super) async fn page(service: &Service, cluster: &str, address: &Address) -> Result<Page, Error> {
    let page = Page::of_cluster("Metrics", cluster);
    let Some(metrics) = service.metrics(cluster).await? else {
        return Ok(page.section("", vec![Block::Note(NO_METRICS.into())]));
    };
    let query_form = [Field::input("PromQL", "query", "search", address)].into_iter().chain(window::fields(address));
    let mut query_blocks = vec![Block::form(&address.without("metric"), query_form.collect(), "Run")];
    if let Some(query) = address.get("query") {
        let time_ms = window::chosen(address, metrics.default_end_ms())?;
        match metrics.plot_query(query, &time_ms).await {
            Ok(plots) => query_blocks.extend(plots_timeline(address, time_ms, Vec::new(), plots)),
            // The form stays, so that the query can be mended.
            Err(error) => query_blocks.push(Block::Warning(error.to_string())),
        }
        query_blocks.push(Block::Links(vec![Link::new("Choose a metric by name", &address.without("query"))]));
        return Ok(page.section("", query_blocks));
    }
    let app = address.get("app").unwrap_or(HOST_APP);
    let names = metrics.names(app, address.get("metric").unwrap_or_default());
    let mut blocks = vec![form(&names, app, address)];
    match address.get("metric") {
        Some(metric) if names.is_exact => {
            let hosts = address.get("hosts").unwrap_or_default().split([',', ' ']);
            let query = MetricQuery {
                app,
                metric,
                hosts: hosts.filter(|host| !host.is_empty()).collect(),
                statistic: address.get("statistic"),
                is_rate: address.get("as") == Some("rate"),
                time_ms: window::chosen(address, metrics.default_end_ms())?,
            };
            let plots = metrics.plot_metric(&query).await?;
            blocks.extend(plots_timeline(address, query.time_ms, Vec::new(), plots));
        }
        typed => blocks.extend(suggestions(&names, app, typed, address)),
    }
    Ok(page.section("", blocks).section("Or ask in PromQL", query_blocks))
}

fn form(names: &MetricNames, app: &str, address: &Address) -> Block {
    let mut fields = vec![
        Field::select("App", "app", &names.apps, &address.with("app", app)),
        Field::input("Metric", "metric", "search", address).with_options(&names.metrics),
        Field::input("Hosts (empty for the cluster; * for each)", "hosts", "text", address).with_options(&names.hosts),
        Field::select("Statistic", "statistic", STATISTICS.map(|(name, _)| name), address),
        Field::select("As", "as", ["value", "rate"], address),
    ];
    fields.extend(window::fields(address));
    Block::form(address, fields, "Show")
}

/// Offers the metrics whose names contain what the user has `typed`.
fn suggestions(names: &MetricNames, app: &str, typed: Option<&str>, address: &Address) -> [Block; 2] {
    let note = match typed {
        Some(typed) => format!("{app} has never reported a metric called {typed}."),
        None => {
            format!("{app} has {}. Type a part of a name, or pick one.", units::count(names.metric_count, "metric"))
        }
    };
    let matches = names.matches.iter().take(MAX_MATCHES);
    [Block::Note(note), Block::Links(matches.map(|name| Link::new(name, &address.with("metric", name))).collect())]
}
