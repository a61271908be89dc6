//! Names the metrics about a NameNode's busiest users, which it counts for each operation and window of time.

use serde::Deserialize;
use series::Name;

use super::bean::{Bean, text};

/// The attribute that holds the counts. The bean `NNTopUserOpCounts` has them too, but does not tell its windows
/// apart. Only this attribute is requested, because others of `FSNamesystemState` may wait for the NameNode's lock.
pub(super) const ATTRIBUTE: &str = "Hadoop:service=NameNode,name=FSNamesystemState::TopUserOpCounts";

#[derive(Default, Deserialize)]
struct Report {
    windows: Vec<Window>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    window_len_ms: u64,
    ops: Vec<Operation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Operation {
    op_type: String,
    total_count: f64,
    top_users: Vec<User>,
}

#[derive(Deserialize)]
struct User {
    user: String,
    count: f64,
}

/// Returns the counts in [`ATTRIBUTE`], which is JSON inside a string, or null if the counting is switched off.
pub(super) fn values(bean: &Bean) -> Vec<(Name, f64)> {
    let report: Report = serde_json::from_str(text(bean, "TopUserOpCounts")).unwrap_or_default();
    let mut values = Vec::new();
    for Window { window_len_ms, ops } in report.windows {
        for Operation { op_type, total_count, top_users } in ops {
            let operation: String = op_type.split_whitespace().collect();
            let prefix = format!("dfs.NNTopUserOpCounts.windowMs={window_len_ms}.op={operation}");
            values.push((format!("{prefix}.TotalCount").into(), total_count));
            for User { user, count } in top_users {
                values.push((format!("{prefix}.user={user}.count").into(), count));
            }
        }
    }
    values
}
