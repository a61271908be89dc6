//! Finds the page that an address names, adds the menu, and renders it.

use askama::Template;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use service::logs::RAW_LOGS_ARE_OFF;
use service::metrics::{HDFS, YARN};
use service::{Error, Service};

use super::view::{Address, Block, Link, Page};
use super::{
    application, applications, clusters, dashboard, explanation, explorer, history_links, host, raw_log, sql, start,
    workload,
};
use crate::error::status_of;
use crate::state::{CallersService, Routes};

const STYLE: &str = include_str!("../../assets/howdah.css");
const SCRIPT: &str = include_str!("../../assets/howdah.js");

/// The last route matches every path that no other route has, so an unknown path gets a page that says so.
pub(crate) fn routes() -> Routes {
    vec![
        ("/assets/howdah.css".into(), get(([(CONTENT_TYPE, "text/css; charset=utf-8")], STYLE))),
        ("/assets/howdah.js".into(), get(([(CONTENT_TYPE, "text/javascript; charset=utf-8")], SCRIPT))),
        ("/".into(), get(respond)),
        ("/{*page}".into(), get(respond)),
    ]
}

async fn respond(CallersService(service): CallersService, uri: Uri) -> Response {
    let service = &service;
    let address = Address::parse(&uri);
    let page = match address.segments()[..] {
        ["clusters", cluster, "logs", ref rest @ ..]
            if service.serves_raw_logs() || !service.is_for_administrator() =>
        {
            match raw_log::respond(service, cluster, rest).await {
                Ok(text) => return text,
                Err(error) => Err(error),
            }
        }
        ["history", ref rest @ ..] => match history_links::target(service, rest, &address).await {
            Ok(target) => return (StatusCode::FOUND, [(LOCATION, target.to_string())]).into_response(),
            Err(error) => Err(error),
        },
        _ => page(service, &address).await,
    };
    let (status, mut page) = match page {
        Ok(page) => (StatusCode::OK, page),
        Err(error) => (status_of(&error), error_page(&error)),
    };
    page.menu = menu(service, &address);
    page.account = service.caller().filter(|caller| caller.has_session).map(|caller| caller.label.clone());
    match page.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()).into_response(),
    }
}

async fn page(service: &Service, address: &Address) -> Result<Page, Error> {
    let now_ms = || service.clock().now_ms();
    match address.segments()[..] {
        [] => start::page(service, address).await,
        ["applications"] => applications::page(&*applications::listing(service, address).await, address, now_ms()),
        ["clusters"] => {
            let listing = service.applications_within(None, applications::LISTING_TIMEOUT).await;
            clusters::list(&listing, address, now_ms())
        }
        ["clusters", cluster] => clusters::overview(service, cluster, address).await,
        ["clusters", cluster, "hosts", name] => host::page(service, cluster, Some(name), address).await,
        ["clusters", cluster, "hdfs"] => dashboard::page(service, cluster, &HDFS, address).await,
        ["clusters", cluster, "yarn"] => dashboard::page(service, cluster, &YARN, address).await,
        ["clusters", cluster, "metrics"] => explorer::page(service, cluster, address).await,
        ["clusters", cluster, "sql"] => sql::page(service, Some(cluster), address).await,
        ["sql"] => sql::page(service, None, address).await,
        ["workload"] => workload::page(service, address).await,
        ["clusters", cluster, "applications", id, "compare"] => {
            explanation::comparison(service, cluster, id, address).await
        }
        ["clusters", cluster, "applications", id, ref rest @ ..] => {
            application::page(service, cluster, id, rest, address).await
        }
        ["clusters", _, "logs", ..] => Err(Error::NotFound(RAW_LOGS_ARE_OFF.into())),
        _ => Err(Error::NotFound("There is no such page.".into())),
    }
}

/// The items for hosts, metrics and SQL lead to the cluster that is being shown, or else to the server's own.
/// Without either, SQL is about all clusters.
fn menu(service: &Service, address: &Address) -> Vec<Link> {
    let segments = address.segments();
    let (cluster, current) = match segments[..] {
        ["clusters", cluster, ref rest @ ..] => (Some(cluster), rest.first().copied().unwrap_or("hosts")),
        _ => (service.own_cluster(), segments.first().copied().unwrap_or_default()),
    };
    let mut items = vec![
        ("Applications", "applications", Address::new(["applications"])),
        ("Clusters", "clusters", Address::new(["clusters"])),
    ];
    if let Some(base) = cluster.map(Address::cluster) {
        items.push(("Hosts", "hosts", base.clone()));
        items.push(("HDFS", "hdfs", base.join(["hdfs"])));
        items.push(("YARN", "yarn", base.join(["yarn"])));
        items.push(("Metrics", "metrics", base.join(["metrics"])));
    }
    items.push(("SQL", "sql", cluster.map_or_else(Address::default, Address::cluster).join(["sql"])));
    items.into_iter().map(|(text, name, address)| Link::new(text, &address).current_if(name == current)).collect()
}

fn error_page(error: &Error) -> Page {
    let title = if let Error::NotFound(_) = error { "Not found" } else { "This cannot be shown" };
    Page::new(title).section("", vec![Block::Warning(error.to_string())])
}
