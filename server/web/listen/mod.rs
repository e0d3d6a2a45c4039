//! Connections. `axum::serve` has no limit on how long headers take, and closes on a client that is
//! still sending, which then loses the answer.

mod tls;

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use futures_util::TryFutureExt;
use hyper::Request;
use hyper::body::{Body, Incoming};
use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
pub use tls::{Tls, TlsArgs};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(10);

/// Serves until `stop`, then finishes the requests in flight.
pub async fn serve(
    mut listener: TcpListener,
    tls: Option<Tls>,
    site: Router,
    max_stall: Duration,
    stop: impl Future<Output = ()>,
) {
    let (stopping, _) = watch::channel(());
    let mut stop = pin!(stop);
    loop {
        tokio::select! {
            (stream, peer) = Listener::accept(&mut listener) => {
                tokio::spawn(connection(stream, peer, tls.clone(), site.clone(), max_stall, stopping.subscribe()));
            }
            () = &mut stop => break,
        }
    }
    drop(listener);
    stopping.send_replace(());
    stopping.closed().await;
}

async fn connection(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<Tls>,
    site: Router,
    max_stall: Duration,
    mut stopping: watch::Receiver<()>,
) {
    stream.set_nodelay(true).ok();
    // Ends the connection of a client that stops reading its answer.
    socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(max_stall)).ok();
    let Some(tls) = tls else { return speak_http(stream, peer, site, max_stall, stopping).await };
    let handshake = tokio::select! {
        handshake = tokio::time::timeout(max_stall, tls.accept(stream)) => handshake,
        _ = stopping.changed() => return,
    };
    match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(stream) => speak_http(stream, peer, site, max_stall, stopping).await,
        Err(error) => tracing::debug!(%peer, %error, "a TLS handshake failed"),
    }
}

async fn speak_http(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: SocketAddr,
    site: Router,
    max_stall: Duration,
    mut stopping: watch::Receiver<()>,
) {
    let site = TowerToHyperService::new(site);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        let has_body = !request.body().is_end_stream();
        site.call(request).map_ok(move |mut response| {
            // A refused body may be left unread, and then no other request can follow it.
            if has_body && response.status().as_u16() >= 400 {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(max_stall);
    let outcome = {
        let mut connection = pin!(http.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            outcome = &mut connection => outcome,
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    drop(stopping);
    match outcome {
        Ok(()) => linger(stream).await,
        Err(error) => tracing::debug!(%peer, %error, "a connection broke"),
    }
}

async fn linger(mut stream: impl AsyncRead + Unpin) {
    tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await.ok();
}
