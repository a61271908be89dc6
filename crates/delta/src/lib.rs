//! Opens, commits to and vacuums a Delta table.
