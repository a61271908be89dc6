//! Everything that a user can ask of a server.
