//! Stores and bucket policies that differ from plain S3.
