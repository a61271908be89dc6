//! The last lines of container logs.
