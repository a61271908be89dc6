//! The daemon and container logs that agents have shipped.

use std::collections::BTreeSet;

use archive::{ErrorKind, Object};
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, TryStreamExt};
use history::{Error, HostMatch, Listed, match_host};
use series::Name;

use super::Address;
use super::view::{Block, Cell, Field, Form, Pager};
use crate::Site;
use crate::spark_api::RAW_LOGS_ARE_OFF;

const FOLDER: &str = "logs";
const PARALLEL_LISTINGS: usize = 16;
const READ_LEN: u64 = 4 * 1024 * 1024;

/// The application's own first, and then other logs of its hosts that were written since it began. With no `hosts`, of all.
pub(super) async fn of(
    site: &Site,
    listed: &Listed,
    hosts: &BTreeSet<&str>,
    address: &Address,
) -> Result<Vec<Block>, Error> {
    let storage = site.history.settings().access.storage(&site.folder_of(&listed.cluster).await?.join(FOLDER))?;
    let mut folders: Vec<Name> =
        storage.folders().await?.into_iter().filter(|folder| !folder.starts_with('.')).map(Name::from).collect();
    if !hosts.is_empty() {
        let matched = hosts
            .iter()
            .filter_map(|host| if let HostMatch::One(names) = match_host(host, &folders) { Some(names) } else { None });
        folders = matched.flatten().collect::<BTreeSet<_>>().into_iter().collect();
    }
    let listings: Vec<_> = folders.iter().map(|folder| storage.list(folder, "")).collect();
    let mut files: Vec<Object> = futures::stream::iter(listings).buffered(PARALLEL_LISTINGS).try_concat().await?;
    let is_own = |file: &Object| file.key.contains(&listed.id);
    files.retain(|file| is_own(file) || !file.key.contains("/application_") && file.modified_ms() >= listed.start_ms());
    files.retain(|file| address.get("q").is_none_or(|part| file.key.contains(part)));
    files.sort_by_key(|file| !is_own(file));

    let (pager, base) = (Pager::of(address), Address::new(["clusters", &listed.cluster, FOLDER]));
    let row = |file: &Object| {
        let name = Cell { class: "long", ..Cell::text(&file.key) };
        vec![
            if site.gives_raw_logs { name.to(&base.join(file.key.split('/'))) } else { name },
            Cell::time(Some(file.modified_ms())),
            Cell::size(file.len.cast_signed()),
        ]
    };
    let fields =
        vec![Field::input("Part of a name", "q", "search", address), Field::input("", "attempt", "hidden", address)];
    let mut blocks = vec![
        Block::Form(Form { action: address.path(), fields, button: "Filter" }),
        Block::table(
            &["File", "Last shipped (UTC)", "#Size"],
            pager.cut(files.iter()).map(row),
            "No such log was shipped. An agent ships them with --logs.",
        ),
    ];
    blocks.extend(pager.links(files.len()));
    let is_off = !site.gives_raw_logs && !files.is_empty();
    blocks.extend(is_off.then(|| Block::Note(format!("They are in {}. {RAW_LOGS_ARE_OFF}", storage.location()))));
    Ok(blocks)
}

/// As plain text.
pub(super) async fn content(site: &Site, cluster: &str, parts: &[&str]) -> Result<Response, Error> {
    let (key, missing) = (parts.join("/"), || Error::Unknown("There is no such log.".into()));
    if key.split('/').any(|part| matches!(part, "" | "." | "..")) {
        return Err(missing());
    }
    let storage = site.history.settings().access.storage(&site.folder_of(cluster).await?.join(FOLDER))?;
    let len = match storage.head(&key).await {
        Err(error) if error.kind == ErrorKind::Refused => None,
        found => found?,
    };
    let len = len.ok_or_else(missing)?.len;
    let pieces = futures::stream::iter((0..len).step_by(READ_LEN as usize)).then(move |start| {
        let (storage, key) = (storage.clone(), key.clone());
        async move { storage.read(&key, start..len.min(start + READ_LEN)).await.map(|(_, bytes)| bytes) }
    });
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(pieces)).into_response())
}
