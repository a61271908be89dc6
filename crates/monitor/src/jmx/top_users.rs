//! A NameNode's busiest users, for each operation and span of time.

use serde::Deserialize;
use series::Name;

use super::beans::{Bean, text};

/// The bean `NNTopUserOpCounts` does not tell its spans apart, and the rest of this one may wait for a lock.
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

/// The attribute is JSON in a string, or null where the counting is switched off.
pub(super) fn figures(bean: &Bean) -> Vec<(Name, f64)> {
    let report: Report = serde_json::from_str(text(bean, "TopUserOpCounts")).unwrap_or_default();
    let mut figures = Vec::new();
    for Window { window_len_ms, ops } in report.windows {
        for Operation { op_type, total_count, top_users } in ops {
            let operation: String = op_type.split_whitespace().collect();
            let prefix = format!("dfs.NNTopUserOpCounts.windowMs={window_len_ms}.op={operation}");
            figures.push((format!("{prefix}.TotalCount").into(), total_count));
            for User { user, count } in top_users {
                figures.push((format!("{prefix}.user={user}.count").into(), count));
            }
        }
    }
    figures
}
