//! What EMR's files in `/mnt/var/lib/info` say about this node.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::Error;

pub struct EmrNode {
    pub cluster_id: String,
    pub is_primary: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobFlow {
    job_flow_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    is_master: bool,
}

impl EmrNode {
    /// Reads the files below `emr_root`. Returns `None` if this machine is not a node of EMR.
    pub fn detect(emr_root: &Path) -> Result<Option<Self>, Error> {
        let info_dir = emr_root.join("lib/info");
        let job_flow_file = info_dir.join("job-flow.json");
        if !job_flow_file.exists() {
            return Ok(None);
        }
        let job_flow: JobFlow = read_json(&job_flow_file)?;
        let instance: Instance = read_json(&info_dir.join("instance.json"))?;
        Ok(Some(Self { cluster_id: job_flow.job_flow_id, is_primary: instance.is_master }))
    }
}

fn read_json<T: DeserializeOwned>(file: &Path) -> Result<T, Error> {
    let bytes =
        std::fs::read(file).map_err(|cause| archive::Error::io(format_args!("read {}", file.display()), &cause))?;
    serde_json::from_slice(&bytes).map_err(|cause| Error::EmrFile { file: file.to_owned(), cause })
}
