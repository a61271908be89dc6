//! `status FILE`: the history of one log, as the ledgers have recorded it.

use std::path::Path;

use serde::Serialize;
use shipper::{LedgerView, Transfer};

use crate::error::Error;

#[derive(Serialize)]
pub struct TransferRecord {
    /// The folder that the transfer's key is relative to.
    pub destination: String,
    #[serde(flatten)]
    pub transfer: Transfer,
}

/// Finds the transfers whose keys contain `text`, which may also be a log's full path or URL at either end.
pub fn transfers(data_dir: &Path, text: &str) -> Result<Vec<TransferRecord>, Error> {
    let mut records = Vec::new();
    for ledger in LedgerView::all(data_dir) {
        let ledger = ledger?;
        let health = ledger.health()?;
        let mut roots = health.iter().flat_map(|health| [&health.source, &health.destination]);
        let key = roots.find_map(|root| text.strip_prefix(root)).unwrap_or(text).trim_start_matches('/');
        let destination = health.as_ref().map(|health| health.destination.clone()).unwrap_or_default();
        for transfer in ledger.transfers(key)? {
            records.push(TransferRecord { destination: destination.clone(), transfer });
        }
    }
    if records.is_empty() {
        return Err(Error::UnknownKey { data_dir: data_dir.to_owned(), text: text.to_owned() });
    }
    Ok(records)
}
