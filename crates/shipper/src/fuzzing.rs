//! Entry points for the fuzzer.

use bytes::Bytes;
use futures::FutureExt;

use crate::framing::Framing;

/// Searches for the last whole chunk of a file. The first byte says how much of the rest is archived.
pub fn cuts(bytes: &[u8]) {
    let Some((archived, file)) = bytes.split_first() else { return };
    let len = file.len() as u64;
    let file = Bytes::copy_from_slice(file);
    for framing in [Framing::Snappy, Framing::Lzf] {
        let archived = len.min((*archived).into());
        let cut = framing.last_chunk_end(&file, archived, len).now_or_never().and_then(Result::ok);
        assert!(cut.is_some_and(|cut| (archived..=len).contains(&cut)));
    }
}

/// Parses the text of a policy of EMR's controller.
pub fn policy(bytes: &[u8]) {
    crate::emr::latest_app_info(&[String::from_utf8_lossy(bytes).into_owned()]).ok();
}
