//! An HTTP service for a Walker, an IKG or both. `docs/serving.md` describes its routes and limits.
//!
//! ```
//! use kgdial::compute::Device;
//! use kgdial::ikg::{Catalog, Ikg, Settings};
//! use kgdial::server::{Config, Models, Server};
//!
//! let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
//! let server = Server::start(config, || {
//!     let catalog = Catalog::parse("Name,Food\nLotus,Thai\nForno,Pizza")?;
//!     let ikg = Ikg::new(catalog, &Settings::default(), &Device::cpu(1)?)?;
//!     Ok(Models { ikg: Some(ikg), ..Models::default() })
//! })?;
//! println!("http://{}", server.address());
//! server.stop();
//! # Ok::<(), kgdial::Error>(())
//! ```

mod access;
mod body;
mod config;
mod connections;
mod ikg;
mod memory;
mod metrics;
mod pool;
mod problem;
mod routes;
mod service;
mod signals;
mod walker;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

pub use access::{Access, Token};
pub use config::Config;
pub use service::Models;

use crate::{Error, Result};
use service::Service;
use signals::{Signal, Signals};

/// A running server, on threads of its own. Its methods block, so call them outside async code.
pub struct Server {
    runtime: Runtime,
    service: Arc<Service>,
    address: SocketAddr,
    stop_accepting: oneshot::Sender<()>,
    connections: JoinHandle<()>,
}

impl Server {
    /// Binds the address, loads the models and warms them up. Each reload calls `load` again.
    ///
    /// Workers run side by side, so open CPU models on `Device::cpu(1)`. For a GPU, start from
    /// [`Config::for_device`].
    pub fn start(
        config: Config,
        load: impl Fn() -> Result<Models> + Send + Sync + 'static,
    ) -> Result<Self> {
        config.check()?;
        let listen = config.listen;
        let unusable = |error| Error::Invalid(format!("cannot listen on {listen}: {error}"));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(config.count_io_threads())
            .thread_name("kgdial-http")
            .enable_all()
            .build()
            .map_err(unusable)?;
        let listener = runtime.block_on(TcpListener::bind(listen)).map_err(unusable)?;
        let address = listener.local_addr().map_err(unusable)?;
        let service = Arc::new(Service::new(config, Box::new(load))?);
        let (stop_accepting, stopped) = oneshot::channel();
        let connections = runtime.spawn(connections::serve(listener, service.clone(), stopped));
        let Config { workers, batch, queue, connections: max_connections, .. } = service.config;
        tracing::info!(%address, workers, batch, queue, max_connections, "listening");
        Ok(Self { runtime, service, address, stop_accepting, connections })
    }

    /// The bound address, with the port that the system chose in place of 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Loads the models again, and swaps them in once they are warm. On an error the old ones stay.
    pub fn reload(&self) -> Result<()> {
        self.runtime.block_on(self.service.clone().reload())
    }

    /// Reloads on SIGHUP, and [stops](Self::stop) on SIGTERM or Ctrl-C. `ready` is called once those are caught.
    pub fn run_until_signal(self, ready: impl FnOnce(SocketAddr) -> Result<()>) -> Result<()> {
        let mut signals = self
            .runtime
            .block_on(async { Signals::catch() })
            .map_err(|error| Error::Invalid(format!("cannot catch signals: {error}")))?;
        ready(self.address)?;
        while let Signal::Reload = self.runtime.block_on(signals.next()) {
            self.runtime.spawn(self.service.clone().reload());
        }
        self.stop();
        Ok(())
    }

    /// Turns unready, stops accepting after [`Config::drain_delay`], and finishes the requests that have begun.
    pub fn stop(self) {
        self.service.begin_drain();
        tracing::info!("draining");
        std::thread::sleep(self.service.config.drain_delay);
        drop(self.stop_accepting);
        if self.runtime.block_on(self.connections).is_ok() {
            tracing::info!("stopped");
        }
        // A reload that is still reading its files is of no use now.
        self.runtime.shutdown_background();
    }
}
