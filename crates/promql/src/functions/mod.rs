//! PromQL's functions. `call.rs` finds the one that a call names.

mod call;
mod histogram;
mod labels;
mod of_value;
mod over_time;

pub(crate) use call::exists;
