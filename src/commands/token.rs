//! Where the token of a server comes from: an environment variable, or else a file in its data directory.

use service::auth::Token;

use crate::settings::TOKEN_VARIABLE;

pub const TOKEN_FILE: &str = "token";

pub fn token_from_environment() -> anyhow::Result<Option<Token>> {
    let text = std::env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty());
    Ok(text.map(|text| Token::new(&text, TOKEN_VARIABLE)).transpose()?)
}
