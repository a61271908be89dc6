//! Builds the list of applications from the directories that hold their logs.
//!
//! A directory's catalog has an entry for each of its logs, with the few facts that the list shows. Catalogs are kept
//! on local disk and in the archive, so that each log is read for the list only once.
//!
//! `directories` knows which directories there are and refreshes them, `directory` keeps the catalog of one, and
//! `entry` reads one log. `listing` joins the entries of all catalogs into one [`ApplicationInfo`] for each
//! application.

mod application_info;
mod directories;
mod directory;
mod entry;
mod listing;
mod spark_summary;
mod status;
mod versions;

pub use application_info::{ApplicationInfo, Attempt};
pub(crate) use directories::{LogDirectories, Scope};
pub use listing::{Listing, Problem};
#[cfg(test)]
pub(crate) use spark_summary::read_summary;
pub use status::ApplicationStatus;
pub use versions::delete_old_catalogs;
pub(crate) use versions::prepare_cache_dir;
