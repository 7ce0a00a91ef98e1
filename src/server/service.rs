//! What requests share, and how a reload replaces the models.

use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
use std::sync::{Arc, PoisonError, RwLock};

use serde_json::json;

use super::body::Json;
use super::memory::{ReplyBudget, release_free_memory};
use super::metrics::Metrics;
use super::pool::Pool;
use super::{Config, ikg, walker};
use crate::compute::Device;
use crate::ikg::Ikg;
use crate::walker::Walker;
use crate::{Error, Result};

/// What a server serves: one model or both.
#[derive(Default)]
pub struct Models {
    /// It answers `/v1/walker/ask`.
    pub walker: Option<Walker>,
    /// It answers `/v1/ikg/track`.
    pub ikg: Option<Ikg>,
    /// Things to say to the Walker, which the page offers. By default they are made from its graph.
    pub examples: Vec<String>,
}

type Load = Box<dyn Fn() -> Result<Models> + Send + Sync>;

/// The models of one load. A request holds on to it, so a reload cannot take its workers away.
pub(super) struct Generation {
    number: u64,
    pub walker: Option<Pool<Walker>>,
    pub ikg: Option<Pool<Ikg>>,
    pub description: Json,
    devices: Vec<Device>,
}

impl Generation {
    fn start(number: u64, models: Models, config: &Config, metrics: &Metrics) -> Result<Self> {
        let Models { walker, ikg, examples } = models;
        if walker.is_none() && ikg.is_none() {
            return Err(Error::Invalid("a server needs a Walker, an IKG or both".into()));
        }
        let description = Json::of(&json!({
            "version": env!("CARGO_PKG_VERSION"),
            "generation": number,
            "walker": walker.as_ref().map(|it| walker::describe(it, examples)),
            "ikg": ikg.as_ref().map(ikg::describe),
        }));
        let devices = walker.iter().map(Walker::device).chain(ikg.iter().map(Ikg::device));
        let devices = devices.cloned().collect();
        let walker = walker.map(|it| Pool::start(it, config, metrics)).transpose()?;
        let ikg = ikg.map(|it| Pool::start(it, config, metrics)).transpose()?;
        Ok(Self { number, walker, ikg, description, devices })
    }

    pub fn has_lost_a_device(&self) -> bool {
        self.devices.iter().any(Device::is_lost)
    }
}

pub(super) struct Service {
    pub config: Config,
    pub metrics: Metrics,
    pub reply_budget: ReplyBudget,
    load: Load,
    current: RwLock<Arc<Generation>>,
    /// Reloads take turns, so that the last one to start is the one that stays.
    /// It contains the last one's error message, if that one failed.
    reloading: Arc<tokio::sync::Mutex<Option<String>>>,
    started_reload_count: AtomicU64,
    draining: AtomicBool,
}

impl Service {
    pub fn new(config: Config, load: Load) -> Result<Self> {
        let metrics = Metrics::new();
        let current = RwLock::new(Arc::new(Generation::start(1, load()?, &config, &metrics)?));
        let reply_budget = ReplyBudget::new();
        let (reloading, started_reload_count, draining) = Default::default();
        Ok(Self {
            config,
            metrics,
            reply_budget,
            load,
            current,
            reloading,
            started_reload_count,
            draining,
        })
    }

    pub fn current(&self) -> Arc<Generation> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn reload(self: Arc<Self>) -> Result<()> {
        let earlier_count = self.started_reload_count.load(SeqCst);
        let mut last_error = self.reloading.clone().lock_owned().await;
        // A reload that started after this call has read files that are at least as new.
        if self.started_reload_count.load(SeqCst) > earlier_count {
            return last_error.clone().map_or(Ok(()), |message| Err(Error::Invalid(message)));
        }
        self.started_reload_count.fetch_add(1, SeqCst);
        // Once begun it runs to its end, even if the client that asked hangs up.
        let reloading = tokio::task::spawn_blocking(move || {
            let replace = std::panic::AssertUnwindSafe(|| self.replace_models());
            let outcome = std::panic::catch_unwind(replace)
                .unwrap_or_else(|_| Err(Error::Invalid("loading the models panicked".into())));
            self.metrics.count_reload(if outcome.is_ok() { "ok" } else { "failed" });
            match &outcome {
                Ok(()) => tracing::info!(generation = self.current().number, "reloaded"),
                Err(cause) => tracing::error!(%cause, "the reload failed; the old models stay"),
            }
            *last_error = outcome.as_ref().err().map(Error::to_string);
            release_free_memory();
            drop(last_error);
            outcome
        });
        reloading.await.unwrap_or_else(|_| Err(Error::Invalid("the server is stopping".into())))
    }

    fn replace_models(&self) -> Result<()> {
        let number = self.current().number + 1;
        let next = Generation::start(number, (self.load)()?, &self.config, &self.metrics)?;
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(next);
        Ok(())
    }

    pub fn begin_drain(&self) {
        self.draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ikg::{Catalog, Settings};

    #[test]
    fn reloads_that_wait_together_load_once() {
        let load_models = || {
            let catalog = Catalog::parse("Name,Food\nLotus,Thai\nForno,Pizza")?;
            let ikg = Ikg::new(catalog, &Settings::default(), &Device::cpu(1)?)?;
            Ok(Models { ikg: Some(ikg), ..Models::default() })
        };
        let config = Config { workers: 1, ..Config::default() };
        let service = Arc::new(Service::new(config, Box::new(load_models)).unwrap());
        let reload = || async { service.clone().reload().await.unwrap() };
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            let running_reload = service.reloading.lock().await;
            tokio::join!(reload(), reload(), reload(), async { drop(running_reload) });
            assert_eq!(service.current().number, 2);
            reload().await;
            assert_eq!(service.current().number, 3);
        });
    }
}
