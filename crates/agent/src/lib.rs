//! Supervises shipping and sampling on a node, and checks their health.
