//! The HTTP service, on free loopback ports.

mod access;
mod answers;
mod client;
#[cfg(all(feature = "cli", unix))]
mod command;
mod lifecycle;
mod limits;
mod specification;

use std::time::Duration;

use kgdial::compute::Device;
use kgdial::ikg::{Catalog, Ikg, Settings};
use kgdial::server::{Config, Models, Server};
use kgdial::walker::Walker;
use serde_json::{Value, json};

use client::Client;

const ASK: &str = "/v1/walker/ask";
const TRACK: &str = "/v1/ikg/track";

const WALKER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/walker-default-v1.safetensors");

const TOWN: &str = "\
Name,Cuisine,Price
Lotus,Thai,Cheap
Siam,Thai,Expensive
Forno,Pizza,Cheap
";

fn walker() -> Walker {
    Walker::open(WALKER, &Device::cpu(1).unwrap()).unwrap()
}

fn ikg(table: &str) -> kgdial::Result<Ikg> {
    Ikg::new(Catalog::parse(table)?, &Settings::default(), &Device::cpu(1)?)
}

/// With time limits that no busy machine reaches.
fn config() -> Config {
    let (listen, timeout) = (([127, 0, 0, 1], 0).into(), Duration::from_secs(600));
    Config { listen, workers: 2, timeout, client_timeout: timeout, ..Config::default() }
}

fn start(config: Config) -> (Server, Client) {
    let load = || Ok(Models { walker: Some(walker()), ikg: Some(ikg(TOWN)?), examples: vec![] });
    let server = Server::start(config, load).unwrap();
    let client = Client::to(server.address());
    (server, client)
}

fn who_wrote_emma() -> Value {
    json!({"text": "Who wrote Emma?"})
}

fn wanting_pizza() -> Value {
    json!({"turn": {"inform": {"cuisine": "pizza"}}})
}

/// Polls until something that must happen has.
#[track_caller]
fn eventually(mut has_happened: impl FnMut() -> bool) {
    let has_happened = (0..30_000).any(|_| {
        std::thread::sleep(Duration::from_millis(2));
        has_happened()
    });
    assert!(has_happened);
}
