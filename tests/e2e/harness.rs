//! The tests' own proxy must not add faults that a test has not asked for.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use anyhow::Result;
use xtask::proxy::forward;

#[test]
fn a_client_learns_that_the_server_has_reset_its_connection() -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0")?;
    let port = server.local_addr()?.port();
    forward("127.0.0.2", port)?;
    let mut client = TcpStream::connect(("127.0.0.2", port))?;
    client.write_all(b"request")?;
    // A socket that is closed with unread bytes sends a reset.
    let (unread, _) = server.accept()?;
    unread.peek(&mut [0])?;
    drop(unread);

    client.set_read_timeout(Some(Duration::from_mins(1)))?;
    assert_eq!(client.read(&mut [0])?, 0);
    Ok(())
}
