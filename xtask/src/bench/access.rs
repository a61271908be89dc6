//! What it costs to find out who sends a request.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::{Figure, machine, median};
use crate::{Tools, http};

const REQUESTS: usize = 5000;

/// Compares the smallest guarded reply with a health probe, which checks no caller. The access log counts too.
pub(super) fn check_of_callers(_: &Tools, binary: &Path) -> Result<Vec<Figure>> {
    let howdah = machine(binary)?;
    let server = howdah.serve("serve")?;
    let tokens = (0..100).map(|number| howdah.run(&format!("token create user{number} --role read")));
    let token = tokens.collect::<Result<Vec<_>>>()?.concat().lines().last().context("there is no token")?.to_owned();
    let signed_in = http::get(&format!("{}/?token={token}", server.url), &[])?;
    let cookie = signed_in.headers["set-cookie"].to_str()?.split(';').next().context("there is no cookie")?;
    let bearer = format!("Bearer {token}");
    let requests = [
        ("/-/ready", ("Authorization", &*bearer)),
        ("/api/v1/version", ("Authorization", &*bearer)),
        ("/api/v1/version", ("Cookie", cookie)),
    ];
    let client = http::client();
    let mut times_ms = [const { Vec::new() }; 3];
    for _ in 0..REQUESTS {
        for (times_ms, (path, (name, value))) in times_ms.iter_mut().zip(requests) {
            let start = Instant::now();
            let mut reply = client.get(format!("{}{path}", server.url)).header(name, value).call()?;
            ensure!(reply.status() == 200 && !reply.body_mut().read_to_vec()?.is_empty(), "{path} fails");
            times_ms.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    let [probe, with_token, with_session] = times_ms.map(median);
    Ok(vec![
        Figure::new("what a named token adds to a request", with_token - probe, "ms").under(0.1),
        Figure::new("what a session adds", with_session - probe, "ms").under(0.1),
    ])
}
