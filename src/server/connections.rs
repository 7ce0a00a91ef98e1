//! Accepts connections, bounds their number and their patience, and drains them.

use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, oneshot};
use tokio_io_timeout::TimeoutStream;

use super::routes;
use super::service::Service;

const MAX_HEAD_BYTES: usize = 32 << 10;
/// Connections past the limit, each of which gets one reply: to a health probe, or else a 503.
const MAX_OVERFLOW_CONNECTIONS: usize = 32;
const OVERFLOW_HEAD_TIMEOUT: Duration = Duration::from_millis(250);

/// Serves until the sender of `stopped` is dropped, and then until the open requests are answered.
pub(super) async fn serve(
    mut listener: TcpListener,
    service: Arc<Service>,
    mut stopped: oneshot::Receiver<()>,
) {
    let config = &service.config;
    let [routes, overflow_routes] = [false, true]
        .map(|is_overflow| TowerToHyperService::new(routes::router(service.clone(), is_overflow)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new());
    http.header_read_timeout(config.client_timeout).max_buf_size(MAX_HEAD_BYTES);
    // Otherwise hyper may copy a reply, which releases its budget before it is sent.
    http.writev(true);
    let mut overflow_http = http.clone();
    overflow_http.keep_alive(false).header_read_timeout(OVERFLOW_HEAD_TIMEOUT);
    let regular_permits = Arc::new(Semaphore::new(config.connections));
    let (places, open) = (
        Arc::new(Semaphore::new(config.connections + MAX_OVERFLOW_CONNECTIONS)),
        GracefulShutdown::new(),
    );
    loop {
        let accepted = async {
            let place = places.clone().acquire_owned().await;
            // Unlike the listener's own, this `accept` waits and tries again when files run out.
            (place, Listener::accept(&mut listener).await.0)
        };
        let (place, stream) = tokio::select! {
            accepted = accepted => accepted,
            _ = &mut stopped => break,
        };
        // It fails only if the client has gone, which the first read then reports.
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(config.client_timeout));
        let regular_permit = regular_permits.clone().try_acquire_owned().ok();
        let (http, routes) = if regular_permit.is_some() {
            (&http, &routes)
        } else {
            (&overflow_http, &overflow_routes)
        };
        let connection = http.serve_connection(TokioIo::new(Box::pin(stream)), routes.clone());
        let (connection, count) = (open.watch(connection), service.metrics.connections.clone());
        tokio::spawn(async move {
            count.inc();
            // A client that hangs up or stalls is no fault of the server's.
            let _ = connection.await;
            count.dec();
            drop((regular_permit, place));
        });
    }
    drop(listener);
    let longest_request = config.client_timeout + config.timeout;
    if tokio::time::timeout(longest_request, open.shutdown()).await.is_err() {
        tracing::warn!("closing the connections that did not drain in time");
    }
}
