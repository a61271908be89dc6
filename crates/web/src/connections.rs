//! Serving a socket: how many connections it takes, how long it waits for each, and how it ends.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ams::Failure;
use axum::Router;
use axum::extract::ConnectInfo;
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
use tokio_util::sync::CancellationToken;

use crate::access::is_allowed;
use crate::sockets::Accepted;
use crate::timeline::Refusal;
use crate::{Listener, OwnNames, Tls};

/// The most that a connection buffers, and so the longest head of a request.
pub const CONNECTION_BUFFER_LEN: usize = 128 * 1024;
/// For the head of a request, and so between two. Sinks post every minute.
const IDLE_TIME: Duration = Duration::from_mins(3);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
const MOST_REFUSALS_AT_ONCE: u32 = 64;
/// From outside the allowed networks. They have their own, so that they can keep no sink out.
const MOST_OF_OTHERS: u32 = 128;
const TOO_MANY: &[u8] = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n\
    the server has as many connections as its memory and its limit of open files allow\n";

struct Server {
    routes: TowerToHyperService<Router>,
    names: OwnNames,
    tls: Option<Tls>,
    stop: CancellationToken,
}

impl Listener {
    /// Serves until `stop`, and then finishes the requests under way.
    pub(crate) async fn serve(mut self, routes: Router, stop: CancellationToken) {
        let (routes, places) =
            (TowerToHyperService::new(routes), Arc::new(Semaphore::new(self.max_connections as usize)));
        let server = Arc::new(Server { routes, names: self.names, tls: self.tls, stop: stop.clone() });
        let [refusals, for_others] =
            [MOST_REFUSALS_AT_ONCE, MOST_OF_OTHERS].map(|count| Arc::new(Semaphore::new(count as usize)));
        while let Some(Accepted { stream, peer, may_keep_alive }) =
            stop.run_until_cancelled(self.sockets.accept()).await
        {
            let pool = if is_allowed(peer.ip(), &self.allowed) { &places } else { &for_others };
            if let Ok(place) = pool.clone().try_acquire_owned() {
                let server = server.clone();
                tokio::spawn(async move { (server.greet(stream, peer, may_keep_alive).await, place) });
            } else if let Ok(turn) = refusals.clone().try_acquire_owned() {
                tokio::spawn(async move { (timeout(Duration::from_secs(1), refuse(stream)).await, turn) });
            }
        }
        drop(self.sockets);
        drop((places.acquire_many(self.max_connections).await, for_others.acquire_many(MOST_OF_OTHERS).await));
    }
}

impl Server {
    async fn greet(&self, stream: TcpStream, peer: SocketAddr, may_keep_alive: bool) {
        stream.set_nodelay(true).ok();
        match &self.tls {
            None => self.converse(stream, peer, may_keep_alive).await,
            Some(tls) => {
                if let Ok(Ok(stream)) = timeout(HANDSHAKE_TIME, Box::pin(tls.0.accept(stream))).await {
                    Box::pin(self.converse(stream, peer, may_keep_alive)).await;
                }
            }
        }
    }

    async fn converse(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr, may_keep_alive: bool) {
        let answer = |mut request: Request<Incoming>| match self.names.check(&request, peer.ip(), self.tls.is_some()) {
            Ok(()) => {
                request.extensions_mut().insert(ConnectInfo(peer));
                Either::Left(self.routes.call(request))
            }
            Err(cause) => {
                Either::Right(ready(Ok::<_, Infallible>(Refusal(Failure::Other(403, cause.into())).into_response())))
            }
        };
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIME).max_buf_size(CONNECTION_BUFFER_LEN);
        builder.keep_alive(may_keep_alive);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service_fn(answer)));
        // Its own token, since every wake-up of a connection locks the one that it waits for.
        if self.stop.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            connection.await.ok();
        }
    }
}

/// Closing with a request unread would reset the connection, and the reply would be missed.
async fn refuse(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.write_all(TOO_MANY).await?;
    stream.shutdown().await?;
    tokio::io::copy(&mut stream.take(1024 * 1024), &mut tokio::io::sink()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_is_closed() {
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), None, Vec::new(), None).unwrap();
        let (mut silent, start) = (TcpStream::connect(listener.address()).await.unwrap(), tokio::time::Instant::now());
        tokio::spawn(listener.serve(Router::new(), CancellationToken::new()));
        silent.read_to_end(&mut Vec::new()).await.unwrap();
        assert_eq!(start.elapsed().as_secs(), IDLE_TIME.as_secs());
    }

    #[tokio::test]
    async fn the_spare_port_serves_single_requests_and_the_own_port_is_taken_once_it_is_free() {
        let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = holder.local_addr().unwrap();
        let spare = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        assert!(Listener::bind(address, None, Vec::new(), None).is_err());
        let listener = Listener::bind(address, Some(spare.port()), Vec::new(), None).unwrap();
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
