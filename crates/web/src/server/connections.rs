//! The accept loop. It limits how many connections are open and how long each may be idle, and it stops gracefully.
//!
//! `axum::serve` can do none of the limiting, so this drives hyper directly.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures::future::{Either, ready};
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;

use super::base_path;
use super::listener::{CONNECTION_BUFFER_LEN, Listener};
use super::origin::ServerNames;
use super::sockets::Accepted;
use super::tls::Tls;
use crate::error::ApiError;

/// How long a connection may take to send the head of its next request, or to take more of a reply. Sinks post every
/// minute.
const IDLE_TIMEOUT: Duration = Duration::from_mins(3);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Callers from outside the allowed networks have this limit of their own, so that they cannot keep a sink out.
const MAX_OUTSIDE_CONNECTIONS: u32 = 128;
/// A connection over the limit is told why. If this many are being told already, it is just closed.
const MAX_REFUSALS: usize = 64;
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(1);
const REFUSAL: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n\
    the server has as many connections as its memory and its limit of open files allow\n";

/// What all connections of one listener share.
struct Server {
    routes: TowerToHyperService<Router>,
    names: ServerNames,
    tls: Option<Tls>,
    stop: CancellationToken,
}

impl Listener {
    /// Serves until `stop` is cancelled, and then finishes the requests that are under way.
    pub(crate) async fn serve(self, routes: Router, stop: CancellationToken) {
        let Self { mut sockets, tls, names, max_connections, allowed } = self;
        let server = Arc::new(Server { routes: TowerToHyperService::new(routes), names, tls, stop: stop.clone() });
        let inside_permits = Arc::new(Semaphore::new(max_connections as usize));
        let outside_permits = Arc::new(Semaphore::new(MAX_OUTSIDE_CONNECTIONS as usize));
        let refusal_permits = Arc::new(Semaphore::new(MAX_REFUSALS));
        while let Some(accepted) = stop.run_until_cancelled(sockets.accept()).await {
            let permits = if allowed.contains(accepted.peer.ip()) { &inside_permits } else { &outside_permits };
            if let Ok(permit) = permits.clone().try_acquire_owned() {
                let server = server.clone();
                tokio::spawn(async move {
                    server.serve_connection(accepted).await;
                    drop(permit);
                });
            } else if let Ok(permit) = refusal_permits.clone().try_acquire_owned() {
                tokio::spawn(async move {
                    timeout(REFUSAL_TIMEOUT, refuse(accepted.stream)).await.ok();
                    drop(permit);
                });
            }
        }
        drop(sockets);
        // Every connection has ended once all permits can be taken.
        drop(inside_permits.acquire_many(max_connections).await);
        drop(outside_permits.acquire_many(MAX_OUTSIDE_CONNECTIONS).await);
    }
}

impl Server {
    async fn serve_connection(&self, Accepted { stream, peer, may_keep_alive }: Accepted) {
        stream.set_nodelay(true).ok();
        match &self.tls {
            None => self.serve_http(stream, peer, may_keep_alive).await,
            // The futures of TLS are large. Boxing them keeps the tasks of plain connections small.
            Some(tls) => {
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIMEOUT, Box::pin(tls.0.accept(stream))).await {
                    Box::pin(self.serve_http(stream, peer, may_keep_alive)).await;
                }
            }
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr, may_keep_alive: bool) {
        let answer = |mut request: Request<Incoming>| match self.names.check(&request, peer.ip(), self.tls.is_some()) {
            Ok(()) => {
                request.extensions_mut().insert(ConnectInfo(peer));
                if let Some(uri) = base_path::strip(request.uri(), base_path::base_path()) {
                    *request.uri_mut() = uri;
                }
                Either::Left(self.routes.call(request))
            }
            Err(cause) => {
                let reply = ApiError::new(StatusCode::FORBIDDEN, cause.to_string()).into_response();
                Either::Right(ready(Ok::<_, Infallible>(reply)))
            }
        };
        let mut stream = pin!(TimeoutWriter::new(stream));
        stream.as_mut().set_timeout_pinned(Some(IDLE_TIMEOUT));
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(CONNECTION_BUFFER_LEN);
        builder.keep_alive(may_keep_alive);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service_fn(answer)));
        // Each wake-up of a connection locks the token that it waits for, so connections must not share one.
        if self.stop.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}

/// Answers 503, and then reads the request. Closing with unread data would reset the connection, and the client would
/// miss the reply.
async fn refuse(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.write_all(REFUSAL).await?;
    stream.shutdown().await?;
    tokio::io::copy(&mut stream.take(1024 * 1024), &mut tokio::io::sink()).await
}

#[cfg(test)]
mod tests {
    use axum::body::Body;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_closed() {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), None, Vec::new(), None).unwrap();
        let mut silent = TcpStream::connect(listener.address()).await.unwrap();
        let start = tokio::time::Instant::now();
        tokio::spawn(listener.serve(Router::new(), CancellationToken::new()));
        silent.read_to_end(&mut Vec::new()).await.unwrap();
        assert_eq!(start.elapsed().as_secs(), IDLE_TIMEOUT.as_secs());
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_reads_nothing_of_its_reply_is_closed() {
        let endless = async || Body::from_stream(futures::stream::repeat(Ok::<_, Infallible>(&[0_u8; 4096][..])));
        let routes = TowerToHyperService::new(Router::new().fallback(endless));
        let server = Server { routes, names: ServerNames::default(), tls: None, stop: CancellationToken::new() };
        let (mut client, stream) = tokio::io::duplex(1024);
        client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
        let start = tokio::time::Instant::now();
        timeout(2 * IDLE_TIMEOUT, server.serve_http(stream, ([127, 0, 0, 1], 1).into(), true)).await.unwrap();
        assert_eq!(start.elapsed().as_secs(), IDLE_TIMEOUT.as_secs());
    }

    #[tokio::test]
    async fn a_spare_port_that_is_busy_or_the_own_one_is_refused_by_its_flag() {
        let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let busy = holder.local_addr().unwrap();
        for address in [busy, ([127, 0, 0, 1], 0).into()] {
            let error = Listener::bind(address, Some(busy.port()), Vec::new(), None).err().unwrap();
            assert!(error.to_string().ends_with("choose another --spare-port"), "{error}");
        }
    }

    #[tokio::test]
    async fn the_spare_port_serves_single_requests_and_the_own_port_is_taken_once_it_is_free() {
        let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = holder.local_addr().unwrap();
        let spare = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        assert!(Listener::bind(address, None, Vec::new(), None).is_err());
        let listener = Listener::bind(address, Some(spare.port()), Vec::new(), None).unwrap();
        assert_eq!(listener.address(), spare, "a link or a heartbeat must not lead to the program that holds the port");
        tokio::spawn(listener.serve(Router::new(), CancellationToken::new()));

        let mut client = TcpStream::connect(spare).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
        let mut reply = String::new();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.contains("connection: close"), "{reply}");

        drop(holder);
        let connected = async {
            while TcpStream::connect(address).await.is_err() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(Duration::from_mins(1), connected).await.unwrap();
    }
}
