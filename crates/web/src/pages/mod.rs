//! The pages. Each handler describes a [`Page`], and one template turns that into HTML, so every text is escaped in one place.

mod address;
mod application;
mod applications;
mod chart;
mod cluster;
mod explorer;
mod load;
mod logs;
mod query;
mod timeline;
mod view;
mod window;

use std::sync::Arc;

use address::Address;
use askama::Template;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use history::Error;
use view::{Block, Link, Page};

use crate::AppState;
use crate::routes::Routes;
use crate::spark_api::status_of;

const STYLE: &str = include_str!("../../assets/howdah.css");
const SCRIPT: &str = include_str!("../../assets/howdah.js");

pub(crate) fn assets() -> Routes {
    vec![
        ("/assets/howdah.css".into(), get(([(CONTENT_TYPE, "text/css; charset=utf-8")], STYLE))),
        ("/assets/howdah.js".into(), get(([(CONTENT_TYPE, "text/javascript; charset=utf-8")], SCRIPT))),
    ]
}

/// Any other path comes here too, and gets a page that says so.
pub(crate) fn routes() -> Routes {
    vec![("/".into(), get(respond)), ("/{*page}".into(), get(respond))]
}

async fn respond(State(site): State<Arc<AppState>>, uri: Uri) -> Response {
    let address = Address::of(&uri);
    let page = match address.parts()[..] {
        ["clusters", cluster, "logs", ref key @ ..] if site.gives_raw_logs => {
            match logs::content(&site, cluster, key).await {
                Ok(content) => return content,
                Err(error) => Err(error),
            }
        }
        _ => page(&site, &address).await,
    };
    let (status, mut page) =
        page.map_or_else(|error| (status_of(&error), error_page(&error)), |page| (StatusCode::OK, page));
    page.menu = menu(&site, &address);
    match page.render() {
        Ok(html) => (status, Html(html)).into_response(),
        Err(cause) => (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string()).into_response(),
    }
}

async fn page(site: &AppState, address: &Address) -> Result<Page, Error> {
    match address.parts()[..] {
        [] => {
            let listing = applications::listing(site).await;
            let is_empty = listing.applications.is_empty() && listing.problems.is_empty() && listing.pending == Some(0);
            match site.cluster(None).ok().filter(|_| is_empty && site.collector.is_some()) {
                Some(cluster) => cluster::host(site, cluster, None, address).await,
                None => applications::page(&listing, &address.at(["applications"])),
            }
        }
        ["applications"] => applications::page(&*applications::listing(site).await, address),
        ["clusters"] => Ok(cluster::list(&*applications::listing(site).await)),
        ["clusters", cluster] => cluster::overview(site, cluster, address).await,
        ["clusters", cluster, "hosts", host] => cluster::host(site, cluster, Some(host), address).await,
        ["clusters", cluster, "metrics"] => explorer::page(site, cluster, address).await,
        ["clusters", cluster, "sql"] => query::page(site, cluster, address).await,
        ["clusters", cluster, "applications", id, ref rest @ ..] => {
            application::page(site, cluster, id, rest, address).await
        }
        ["clusters", _, "logs", ..] => Err(Error::Unknown(crate::spark_api::RAW_LOGS_ARE_OFF.into())),
        _ => Err(Error::Unknown("There is no such page.".into())),
    }
}

/// The last three are of the cluster in view, or else of the server's own.
fn menu(site: &AppState, address: &Address) -> Vec<Link> {
    let parts = address.parts();
    let (cluster, section) = match parts[..] {
        ["clusters", cluster, ref rest @ ..] => (Some(cluster), rest.first().copied().unwrap_or("hosts")),
        _ => (site.cluster(None).ok(), parts.first().copied().unwrap_or_default()),
    };
    let mut items = vec![
        ("Applications", "applications", Address::new(["applications"])),
        ("Clusters", "clusters", Address::new(["clusters"])),
    ];
    if let Some(cluster) = cluster {
        let base = Address::new(["clusters", cluster]);
        items.extend([
            ("Hosts", "hosts", base.clone()),
            ("Metrics", "metrics", base.join(["metrics"])),
            ("SQL", "sql", base.join(["sql"])),
        ]);
    }
    items.into_iter().map(|(text, name, address)| Link::new(text, &address).current_if(name == section)).collect()
}

fn error_page(error: &Error) -> Page {
    let title = if let Error::Unknown(_) = error { "Not found" } else { "This cannot be shown" };
    Page::new(title).section("", [Block::Warning(error.to_string())])
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
