//! An application's container logs, as YARN aggregated them and as agents shipped them, and its hosts' daemon logs.

use std::collections::BTreeSet;

use archive::{Location, Object};
use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use container_logs::{Aggregated, ContainerId, Fault, Listing, Log, NodeFile, Shipped, mentions};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use history::{ApplicationInfo, Error, HostMatch, match_host};
use series::Name;
use tokio::sync::Semaphore;

use super::Address;
use super::view::{Block, Cell, Field, Form, Pager};
use crate::AppState;
use crate::spark_api::RAW_LOGS_ARE_OFF;

/// In the address of an aggregated log, this stands where that of a shipped log has the host. No host is named so.
const AGGREGATED: &str = ".aggregated";
/// Listing a TFile's logs means reading it. Above this many bytes, the reader first chooses a host or a container.
const MAX_UNASKED_BYTES: u64 = 256 * 1024 * 1024;
const MAX_WARNINGS: usize = 10;

/// A listing may hold tens of megabytes, so only two are made at a time.
static LISTINGS: Semaphore = Semaphore::const_new(2);

/// A line of the table of logs.
enum Row {
    Aggregated(Log),
    Shipped(Object),
}

/// The application's own logs first, and then other logs of its `hosts` that were written since it began. With no
/// `hosts`, those of all.
pub(super) async fn of(
    site: &AppState,
    listed: &ApplicationInfo,
    hosts: &BTreeSet<&str>,
    address: &Address,
) -> Result<Vec<Block>, Error> {
    let cluster = site.folder_of(&listed.cluster).await?;
    let fields = vec![
        Field::input("Part of a name, or a container's id", "q", "search", address),
        Field::input("Host", "host", "search", address),
        Field::input("", "attempt", "hidden", address),
    ];
    let mut blocks = vec![Block::Form(Form { action: address.path(), fields, button: "Filter" })];

    let (aggregated, remarks) = aggregated_logs(site, &cluster, listed, address).await;
    let has_remarks = !remarks.is_empty();
    blocks.extend(remarks);
    let shipped = shipped_files(site, &cluster, listed, hosts, address).await?;
    let mut rows: Vec<Row> = aggregated.into_iter().map(Row::Aggregated).collect();
    rows.extend(shipped.into_iter().map(Row::Shipped));
    rows.retain(|row| address.get("q").is_none_or(|part| row.name().contains(part)));
    if rows.is_empty() && has_remarks {
        return Ok(blocks);
    }

    let pager = Pager::of(address);
    let links_from = site.gives_raw_logs.then(|| Address::new(["clusters", &listed.cluster, "logs"]));
    blocks.push(Block::table(
        &["File", "Host", "From", "Last shipped (UTC)", "#Size"],
        pager.cut(rows.iter()).map(|row| row.cells(links_from.as_ref())),
        "The archive has no such log. YARN aggregates an application's logs when it ends, \
         and an agent ships logs from its node with --logs.",
    ));
    blocks.extend(pager.links(rows.len()));
    if !site.gives_raw_logs && !rows.is_empty() {
        blocks.push(Block::Note(format!(
            "They are in {cluster}, and `howdah logs` prints those of containers with their secrets masked. \
             {RAW_LOGS_ARE_OFF}"
        )));
    }
    Ok(blocks)
}

/// The logs, and the blocks that say why some are not among them.
async fn aggregated_logs(
    site: &AppState,
    cluster: &Location,
    listed: &ApplicationInfo,
    address: &Address,
) -> (Vec<Log>, Vec<Block>) {
    // An application that did not run on YARN has an id of another form.
    let Ok(application) = listed.id.parse() else { return (Vec::new(), Vec::new()) };
    let aggregated = Aggregated::new(&site.history.settings().access, cluster);
    let mut found = aggregated.files_of(application, Some(listed.user())).await;
    found.files.retain(|file| is_chosen(file.host(), address));
    let mut remarks = warnings(&found.problems);

    let container: Option<ContainerId> = address.get("q").and_then(|text| text.parse().ok());
    let is_large = found.files.iter().map(NodeFile::size).sum::<u64>() > MAX_UNASKED_BYTES;
    if is_large && container.is_none() && address.get("host").is_none() {
        remarks.push(Block::Note("The aggregated logs are large. Choose a host, or give a container's id.".into()));
        remarks.push(choice_of_hosts(&found.files, address));
        return (Vec::new(), remarks);
    }
    let _turn = LISTINGS.acquire().await;
    let listing = Listing::of(&found.files, container).await;
    remarks.extend(warnings(&listing.problems));
    (listing.logs, remarks)
}

fn warnings(problems: &[impl ToString]) -> Vec<Block> {
    let mut blocks: Vec<Block> =
        problems.iter().take(MAX_WARNINGS).map(|problem| Block::Warning(problem.to_string())).collect();
    if problems.len() > MAX_WARNINGS {
        blocks.push(Block::Warning(format!("{} files in all cannot be read in full.", problems.len())));
    }
    blocks
}

fn choice_of_hosts(files: &[NodeFile], address: &Address) -> Block {
    let rows = files.chunk_by(|a, b| a.host() == b.host()).map(|of_host| {
        let host = of_host[0].host();
        let size: u64 = of_host.iter().map(NodeFile::size).sum();
        vec![Cell::link(host, &address.with("host", host).with("page", "")), Cell::size(size.cast_signed())]
    });
    Block::table(&["Host", "#Aggregated"], rows, "")
}

fn is_chosen(host: &str, address: &Address) -> bool {
    address.get("host").is_none_or(|chosen| chosen.eq_ignore_ascii_case(host))
}

/// The application's own files are looked for on every host, since a container that failed early is in no event log.
async fn shipped_files(
    site: &AppState,
    cluster: &Location,
    listed: &ApplicationInfo,
    hosts: &BTreeSet<&str>,
    address: &Address,
) -> Result<Vec<Object>, Error> {
    let shipped = Shipped::new(&site.history.settings().access, cluster)?;
    let mut folders = shipped.hosts().await?;
    let names: Vec<Name> = folders.iter().cloned().map(Name::from).collect();
    let mut used_folders = BTreeSet::new();
    for host in hosts {
        if let HostMatch::One(matches) = match_host(host, &names) {
            used_folders.extend(matches.iter().map(ToString::to_string));
        }
    }
    folders.retain(|folder| is_chosen(folder, address));

    let is_own = |file: &Object| mentions(&file.key, &listed.id);
    let is_of_a_daemon_nearby = |file: &Object| {
        let is_on_used_host = hosts.is_empty() || used_folders.contains(host_of(file));
        is_on_used_host && !file.key.contains("/application_") && file.modified_ms() >= listed.start_ms()
    };
    let mut files = shipped.files(folders, &|file| is_own(file) || is_of_a_daemon_nearby(file)).await?;
    files.sort_by_key(|file| !is_own(file));
    Ok(files)
}

fn host_of(shipped: &Object) -> &str {
    shipped.key.split('/').next().unwrap_or_default()
}

impl Row {
    fn name(&self) -> String {
        match self {
            Self::Aggregated(log) => format!("{}/{}", log.container, log.name),
            Self::Shipped(file) => file.key.clone(),
        }
    }

    /// The name links to the text if there is an address for that to start from.
    fn cells(&self, links_from: Option<&Address>) -> Vec<Cell> {
        let mut name = Cell { class: "long", ..Cell::text(self.name()) };
        if let Some(base) = links_from {
            name = name.to(&match self {
                Self::Aggregated(log) => {
                    base.join([AGGREGATED]).join(log.key.split('/')).join([log.container]).join([&log.name])
                }
                Self::Shipped(file) => base.join(file.key.split('/')),
            });
        }
        let (host, origin, shipped_ms, size) = match self {
            Self::Aggregated(log) => (log.host.as_str(), "YARN's aggregation", None, log.size()),
            Self::Shipped(file) => (host_of(file), "the node's disk", Some(file.modified_ms()), file.len),
        };
        let size = Cell::size(size.try_into().unwrap_or(i64::MAX));
        vec![name, Cell::text(host), Cell::text(origin), Cell::time(shipped_ms), size]
    }
}

/// One log as plain text, unmasked. `parts` is what follows `/clusters/<cluster>/logs` in its address.
pub(super) async fn content(site: &AppState, cluster: &str, parts: &[&str]) -> Result<Response, Error> {
    let access = &site.history.settings().access;
    let cluster = site.folder_of(cluster).await?;
    let [AGGREGATED, key @ .., container, name] = parts else {
        let text = Shipped::new(access, &cluster)?.read(&parts.join("/")).await?;
        return plain_text(text.ok_or_else(no_such_log)?).await;
    };
    let container: ContainerId = container.parse().map_err(|_| no_such_log())?;
    let file = Aggregated::new(access, &cluster).file(&key.join("/")).await?.ok_or_else(no_such_log)?;
    let listing = {
        let _turn = LISTINGS.acquire().await;
        file.list(Some(container)).await
    };
    match listing.logs.iter().find(|log| log.name == *name) {
        Some(log) => plain_text(log.read()).await,
        None => Err(listing.problems.into_iter().next().map_or_else(no_such_log, unreadable)),
    }
}

/// A failure before the first byte gets an error page. A later one breaks the transfer off, so that no client takes
/// the text for whole, and a last line says why.
async fn plain_text(
    text: impl Stream<Item = Result<Bytes, container_logs::Error>> + Send + 'static,
) -> Result<Response, Error> {
    let mut text = Box::pin(text);
    let first = text.try_next().await.map_err(unreadable)?;
    let rest = text.flat_map(|piece| match piece {
        Ok(bytes) => stream::iter([Ok(bytes)]).boxed(),
        Err(error) => {
            let last_line = Bytes::from(format!("\nhowdah: {error}\n"));
            // The server sends what it has buffered only while the body makes it wait.
            let failure = stream::once(async {
                tokio::task::yield_now().await;
                Err(error)
            });
            stream::iter([Ok(last_line)]).chain(failure).boxed()
        }
    });
    let body = Body::from_stream(stream::iter(first.map(Ok)).chain(rest));
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], body).into_response())
}

fn no_such_log() -> Error {
    Error::Unknown("There is no such log.".into())
}

fn unreadable(error: container_logs::Error) -> Error {
    match error.fault {
        Fault::Storage(cause) => Error::Storage(cause),
        _ => Error::Unreadable(error.to_string()),
    }
}
