//! Signing in, and what is shown without a token.
