//! `token`: creates, lists and revokes named tokens. This also says where a server's own token comes from.

use std::process::ExitCode;

use clock::Clock;
use service::auth::{Role, Token, TokenFile};

use crate::settings::{self, Common, TOKEN_VARIABLE};
use crate::terminal::{remark, say, say_unmasked};

/// The file in the data directory that has the server's own token, unless an environment variable has it.
pub const TOKEN_FILE: &str = "token";

pub fn run(common: &Common, action: &settings::Token) -> anyhow::Result<ExitCode> {
    let data_dir = common.data_dir()?;
    let file = TokenFile::new(&data_dir);
    match action {
        settings::Token::Create { name, role, all_applications } => {
            let role = match role {
                settings::Role::Read => Role::Read,
                settings::Role::Write => Role::Write,
                settings::Role::Admin => Role::Admin,
            };
            say_unmasked(&file.create(name.trim(), role, *all_applications, Clock::system().now_ms())?);
        }
        settings::Token::Revoke { name } => file.revoke(name.trim())?,
        settings::Token::List => {
            let tokens = file.list()?;
            if tokens.is_empty() {
                remark(&format!("{} has no named tokens", data_dir.display()));
            }
            let width = tokens.iter().map(|token| token.name.chars().count()).max().unwrap_or_default();
            for token in tokens {
                let reach =
                    if token.role == Role::Read && token.sees_all_applications { "  all applications" } else { "" };
                let (role, created) = (token.role.to_string(), units::time(token.created_ms));
                say(&format!("{:width$}  {role:5}  created {created} UTC{reach}", token.name));
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn token_from_environment() -> anyhow::Result<Option<Token>> {
    let text = std::env::var(TOKEN_VARIABLE).ok().filter(|text| !text.is_empty());
    Ok(text.map(|text| Token::new(&text, TOKEN_VARIABLE)).transpose()?)
}
