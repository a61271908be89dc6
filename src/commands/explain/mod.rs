//! `explain`: says why a run was slow, or why it failed.

mod text;

use std::process::ExitCode;

use anyhow::ensure;
use diagnosis::{Explanation, Outcome, Verdict};
use reqwest::Method;
use service::applications::ExplainRequest;
use service::export::Export;

use super::reader::{NamedRuns, Reader, path_of};
use crate::exit;
use crate::settings::{AnswerFormat, BadVerdict, Cli, Explain};
use crate::terminal::{say, say_json};

pub async fn run(cli: &Cli, settings: &Explain) -> anyhow::Result<ExitCode> {
    let explanation = explain(cli, settings).await?;
    match settings.format {
        AnswerFormat::Json => say_json(&explanation)?,
        AnswerFormat::Text => text::of(&explanation).lines().for_each(say),
    }
    // A driver that is killed logs no failure, and must not pass for a success.
    let has_failed = explanation.verdict == Verdict::Failed || explanation.outcome == Outcome::Incomplete;
    let is_bad = settings.fail_on.iter().any(|verdict| match verdict {
        BadVerdict::Slower => explanation.verdict == Verdict::Slower,
        BadVerdict::Failed => has_failed,
    });
    Ok(if is_bad { exit::BAD_VERDICT.into() } else { ExitCode::SUCCESS })
}

async fn explain(cli: &Cli, settings: &Explain) -> anyhow::Result<Explanation> {
    if let Some(path) = path_of(cli, &settings.source, &settings.application)?
        && let Some(export) = Export::at(&cli.common.access()?, &path).await?
    {
        ensure!(settings.against.is_none(), "an export is compared with the baseline that it holds; drop --against");
        return Ok(web::with_links(export.explain()));
    }
    let words: Vec<&String> = [&settings.application].into_iter().chain(&settings.against).collect();
    let NamedRuns { reader, ids, cluster } = NamedRuns::find(cli, &settings.source, &words).await?;
    let request = ExplainRequest { cluster, against: ids.get(1).cloned(), against_cluster: None };
    match reader {
        Reader::Remote(server) => {
            let ask = server.request(Method::GET, &["api", "runs", &ids[0], "explain"]).query(&request);
            server.send(ask).await
        }
        Reader::Local(config) => Ok(web::with_links(config.open().await?.explain(&ids[0], &request).await?)),
    }
}
