//! Reloading and draining.

use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;

use kgdial::server::{Config, Models, Server};
use serde_json::json;

use super::client::{Client, JSON};
use super::{TOWN, TRACK, config, eventually, ikg, start, wanting_pizza};
use crate::support::assert_fails;

/// A server of whatever table is set, whose loader panics on an empty one.
fn editable() -> (Server, impl Fn(&str)) {
    let table = Arc::new(Mutex::new(TOWN.to_owned()));
    let read = table.clone();
    let load = move || {
        let table = read.lock().unwrap().clone();
        assert!(!table.is_empty());
        Ok(Models { ikg: Some(ikg(&table)?), ..Models::default() })
    };
    let server = Server::start(config(), load).unwrap();
    (server, move |text: &str| *table.lock().unwrap() = text.to_owned())
}

fn best(client: &mut Client) -> String {
    client.post(TRACK, &wanting_pizza()).json()["entities"][0]["name"].as_str().unwrap().to_owned()
}

#[test]
fn reloads_under_load_drop_no_request() {
    let ((server, set_table), done) = (editable(), Arc::new(AtomicBool::new(false)));
    let askers = [(); 4].map(|()| {
        let (mut client, done) = (Client::to(server.address()), done.clone());
        thread::spawn(move || {
            let mut seen = vec![best(&mut client)];
            while !done.load(Relaxed) {
                seen.push(best(&mut client));
            }
            assert!(seen.is_sorted(), "an old model answered after a newer one");
        })
    });
    let mut client = Client::to(server.address());
    for generation in 2..30 {
        let name = format!("Forno {generation:02}");
        set_table(&TOWN.replace("Forno", &name));
        assert_eq!(client.post("/v1/reload", &json!({})).json()["generation"], generation);
        assert_eq!(best(&mut client), name);
    }
    done.store(true, Relaxed);
    askers.into_iter().for_each(|asker| asker.join().unwrap());
}

#[test]
fn a_failed_reload_keeps_the_old_model() {
    let (server, set_table) = editable();
    let mut client = Client::to(server.address());
    for (table, cause) in [("Name,Cuisine\nForno,", "table.csv"), ("", "panicked")] {
        set_table(table);
        client.post("/v1/reload", &json!({})).refused(409, cause);
        assert_eq!(best(&mut client), "Forno");
        client.get("/readyz").json();
    }
    assert_eq!(client.metric(r#"kgdial_reloads_total{outcome="failed"}"#), 2.0);
    set_table(&TOWN.replace("Forno", "Roma"));
    server.reload().unwrap();
    assert_eq!(best(&mut client), "Roma");
}

#[test]
fn stopping_finishes_a_begun_request_and_closes_idle_connections() {
    let (server, mut idle) = start(config());
    let (address, body) = (server.address(), wanting_pizza().to_string());
    idle.get("/healthz").json();
    let mut begun = Client::to(address);
    let length = body.len();
    begun.write(&format!(
        "POST {TRACK} HTTP/1.1\r\n{JSON}Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
    ));
    assert_eq!(begun.read().status, 100);

    let stopping = thread::spawn(|| server.stop());
    assert!(idle.is_closed());
    eventually(|| TcpStream::connect(address).is_err());
    assert!(!stopping.is_finished());
    assert_eq!(begun.write(&body).read().json()["entities"][0]["name"], "Forno");
    stopping.join().unwrap();
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let refused = |config, cause| assert_fails(Server::start(config, || unreachable!()), cause);
    refused(Config { listen: ([0, 0, 0, 0], 0).into(), ..config() }, "needs a token");
    refused(Config { queue: 0, ..config() }, "queue must be from 1");
    refused(Config { timeout: std::time::Duration::MAX, ..config() }, "timeout must be");
    let (taken, _) = start(config());
    refused(Config { listen: taken.address(), ..config() }, "cannot listen on");
}
