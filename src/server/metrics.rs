//! What Prometheus scrapes. No label takes its value from a request's text.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(super) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label = [(&'static str, &'static str); 1];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    route: &'static str,
    status: u16,
}

pub(super) struct Metrics {
    registry: Registry,
    requests: Family<Outcome, Counter>,
    durations: Family<Label, Histogram>,
    batches: Family<Label, Histogram>,
    queued: Family<Label, Gauge>,
    failures: Family<Label, Counter>,
    reloads: Family<Label, Counter>,
    pub connections: Gauge,
}

/// The series of one model's workers. They carry on across reloads.
pub(super) struct PoolMetrics {
    pub batches: Histogram,
    pub queued: Gauge,
    pub failures: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            registry: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds: fn() -> _ = || Histogram::new(exponential_buckets(1e-4, 2.0, 17));
        let sizes: fn() -> _ = || Histogram::new(exponential_buckets(1.0, 2.0, 11));
        let [seconds, sizes] = [seconds, sizes].map(Family::new_with_constructor);
        let mut registry = Registry::with_prefix("kgdial");
        let r = &mut registry;
        Self {
            requests: add(r, "requests", "Requests answered", Family::default()),
            durations: add(r, "request_duration_seconds", "From head to reply", seconds),
            batches: add(r, "batch_size", "Requests that ran together", sizes),
            queued: add(r, "queued_requests", "Requests waiting for a worker", Family::default()),
            failures: add(r, "model_failures", "Requests that a model failed", Family::default()),
            reloads: add(r, "reloads", "Reloads of the models", Family::default()),
            connections: add(r, "connections", "Open connections", Gauge::default()),
            registry,
        }
    }

    pub fn of_pool(&self, model: &'static str) -> PoolMetrics {
        let label = [("model", model)];
        PoolMetrics {
            batches: self.batches.get_or_create(&label).clone(),
            queued: self.queued.get_or_create(&label).clone(),
            failures: self.failures.get_or_create(&label).clone(),
        }
    }

    pub fn count_request(&self, route: &'static str, status: u16, took: Duration) {
        self.requests.get_or_create(&Outcome { route, status }).inc();
        self.durations.get_or_create(&[("route", route)]).observe(took.as_secs_f64());
    }

    pub fn count_reload(&self, outcome: &'static str) {
        self.reloads.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a String takes any text");
        text
    }
}
