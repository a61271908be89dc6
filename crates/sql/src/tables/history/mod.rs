//! The tables of applications, and of the jobs, stages, tasks and executors in their event logs.

mod columns;
mod provider;
mod row;

pub(super) use columns::Subject;
pub(super) use provider::HistoryTable;
