//! What expires, and what a wrong clock must not expire.
