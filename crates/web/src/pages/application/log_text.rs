//! One page of the masked text of a log.

use service::Error;
use service::logs::{LogFile, LogFilter, LogPage, LogRequest, LogStart};

use super::context::Context;
use super::logs::{self, log_place, segments};
use crate::pages::view::{Address, Block, Field, Link, Page};

/// In an address, this and a container's id stand for that container's `stderr`. No host has this name.
const CONTAINER_SEGMENT: &str = ".container";

/// The address of a container's log, at the last line about a task.
pub(super) fn address_of_task(context: &Context, container: &str, task: u64) -> String {
    format!("{}#found", context.base.join(["logs", CONTAINER_SEGMENT, container]).with("find", format!("(TID {task})")))
}

/// `path` is what follows `logs` in the address. The parameter `q` keeps only the lines with a text. `find` goes to
/// the last line with one, and `skip` is a number of lines or `end`.
pub(super) async fn show(context: &Context<'_>, path: &[&str], page: Page) -> Result<Page, Error> {
    let mut path: Vec<String> = path.iter().map(ToString::to_string).collect();
    if let [first, container] = &path[..]
        && first == CONTAINER_SEGMENT
    {
        let filter = LogFilter { name: Some(container), host: None };
        let files = context.service.list_logs(&context.app.info, &context.app.hosts(), &filter).await?.files;
        let stderr = files.iter().filter(|file| file.name().contains("stderr")).max_by_key(|file| LogFile::size(file));
        path = segments(stderr.ok_or_else(|| Error::NotFound(logs::NO_LOGS.into()))?);
    }
    let (address, path) = (context.address, path.iter().map(String::as_str).collect::<Vec<_>>());
    let start = match (address.get("find"), address.get("skip")) {
        (Some(text), _) => LogStart::AroundLast(text),
        (_, Some("end")) => LogStart::End,
        (_, skipped) => LogStart::After(skipped.and_then(|lines| lines.parse().ok()).unwrap_or(0)),
    };
    let request = LogRequest { search: address.get("q"), start };
    let text = context.service.log_page(&context.app.info, &log_place(&path), &request).await?;

    let plain = address.without("find").without("skip");
    let mut blocks = vec![Block::form_within(
        &plain,
        vec![Field::input("Only lines with this text", "q", "search", address)],
        "Search",
    )];
    blocks.extend(text.failure.iter().map(|cause| Block::Warning(format!("The rest cannot be read: {cause}"))));
    if let Some(wanted) = address.get("find").filter(|_| text.found.is_none()) {
        blocks.push(Block::Note(format!("No line has {wanted}, so this is the log's end.")));
    }
    blocks.push(links(&plain, &text));
    let lines: Vec<_> =
        text.lines.iter().map(|(number, line)| (*number, line.clone(), text.found == Some(*number))).collect();
    blocks.push(if lines.is_empty() { Block::Note("There is no such line.".into()) } else { Block::Log(lines) });
    blocks.push(links(&plain, &text));
    Ok(page.section(&path[path.len().saturating_sub(2)..].join("/"), blocks))
}

fn links(address: &Address, text: &LogPage) -> Block {
    let mut links = Vec::new();
    if text.skipped > 0 {
        links.push(Link::new("Start", address));
        links.push(Link::new("Earlier", &address.with("skip", text.skipped.saturating_sub(LogPage::LEN))));
    }
    if text.has_more {
        links.push(Link::new("Later", &address.with("skip", text.skipped + text.lines.len())));
        links.push(Link::new("End", &address.with("skip", "end")));
    }
    Block::Links(links)
}
