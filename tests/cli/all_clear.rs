//! `verify`, `status` and `doctor` pass only what they have looked at.
