//! Lost points and dead collectors stay on record.
