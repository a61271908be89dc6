//! `export`: writes one run into a masked zip.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use archive::Location;
use archive::disk::{self, Existing};
use reqwest::Method;

use super::reader::{NamedRuns, Reader};
use crate::settings::{Cli, Export};
use crate::terminal::remark;

pub async fn run(cli: &Cli, settings: &Export) -> anyhow::Result<ExitCode> {
    let path = std::path::absolute(&settings.file)?;
    let unwritable = |cause| archive::Error::io(format_args!("write {}", path.display()), &cause);
    let (access, place) = (cli.common.access()?, Location::Local(path.clone()));
    let read_export = || service::export::Export::at(&access, &place);
    // With the arguments mixed up, this would be the user's only copy of a log.
    let is_taken = path.metadata().is_ok_and(|found| found.len() > 0);
    ensure!(
        !is_taken || read_export().await?.is_some(),
        "{} exists, and is no export; choose another name",
        path.display()
    );
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("FILE names no file")?).map_err(unwritable)?;

    let NamedRuns { reader, ids, cluster } = NamedRuns::find(cli, &settings.source, &[&settings.application]).await?;
    match reader {
        Reader::Remote(server) => {
            let request =
                server.request(Method::GET, &["api", "runs", &ids[0], "export"]).query(&[("cluster", cluster)]);
            let mut reply = server.reply_to(request).await?;
            while let Some(chunk) = reply.chunk().await.context("the server has broken off the export")? {
                file.write_all(&chunk).map_err(unwritable)?;
            }
        }
        Reader::Local(config) => {
            let mut zip = config.open().await?.export(&ids[0], cluster.as_deref()).await?;
            io::copy(&mut zip, &mut file).map_err(unwritable)?;
        }
    }
    disk::publish(file, &path, Existing::Replace).map_err(unwritable)?;
    if let Some(cause) = read_export().await?.and_then(|mut export| export.missing_logs()) {
        remark(&format!("notice: container logs are missing from the export: {cause}"));
    }
    remark(&format!(
        "Wrote {}. Masking can miss a secret, so look into it before you share it widely.",
        path.display()
    ));
    Ok(ExitCode::SUCCESS)
}
