//! The routes give what the library gives.

use kgdial::ikg::{State, Transition, Turn};
use kgdial::server::{Models, Server};
use kgdial::walker::{Options, Query};
use serde_json::{Value, json};

use super::client::{Client, JSON, request};
use super::{ASK, TOWN, TRACK, config, ikg, start, walker, wanting_pizza, who_wrote_emma};

/// As a client would read it, with each `f32` in its shortest form.
fn as_sent(value: &impl serde::Serialize) -> Value {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[test]
fn the_walker_reads_every_field() {
    let (walker, (_server, mut client)) = (walker(), start(config()));
    let history = vec!["I liked Dracula.".to_owned()];
    let linked = Query { history, ..Query::new("Who wrote it?") };
    let named = Query { entities: vec!["emma".into()], ..linked.clone() };
    for (query, top, attention) in
        [(linked, 3, true), (named, 2, false), (Query::new("?"), 1, true)]
    {
        let expected = walker.session().ask(&query, Options { top, attention }).unwrap();
        let mut body = as_sent(&query);
        (body["top"], body["attention"]) = (top.into(), attention.into());
        assert_eq!(client.post(ASK, &body).json(), as_sent(&expected));
    }
}

#[test]
fn a_state_carries_a_dialog_from_one_replica_to_another() {
    let [(_one, mut first), (_other, mut second)] = [start(config()), start(config())];
    let state = first.post(TRACK, &json!({"turn": {"inform": {"cuisine": "thai"}}})).json();
    let turn = json!({"deny": {"price": "cheap"}});
    let body =
        json!({"state": state["state"], "turn": turn, "transition": {"decay": 0.5}, "top": 2});
    let tracked = second.post(TRACK, &body).json();

    let (ikg, mut state) = (ikg(TOWN).unwrap(), State::default());
    for turn in [Turn::inform([("cuisine", "thai")]), Turn::deny([("price", "cheap")])] {
        state.advance(ikg.catalog(), &turn, Transition::Decay(0.5)).unwrap();
    }
    assert_eq!(tracked["state"], as_sent(&state));
    assert_eq!(tracked["entities"], as_sent(&ikg.ranker().rank(&state, 2).unwrap().entities));
    assert_eq!(tracked["entities"][0]["name"], "Siam");
}

#[test]
fn tracking_gives_beliefs_a_heat_map_and_notes_on_unknown_values() {
    let (_server, mut client) = start(config());
    let turn = json!({"inform": {"cuisine": "pizza", "price": ["cheep", "x", "y", "z"]}});
    let body = json!({"turn": turn, "beliefs": ["price"], "heatmap": true});
    let tracked = client.post(TRACK, &body).json();
    assert_eq!(tracked["beliefs"]["price"][0]["value"], "Cheap");
    assert!(tracked["heatmap"].as_str().unwrap().contains(">Forno<"));
    assert_eq!(tracked["unknown"][0], r#"unknown Price "cheep"; the nearest are ["Cheap"]"#);
    assert_eq!(tracked["unknown"][3], r#"unknown price "z""#);
}

#[test]
fn concurrent_requests_are_batched_and_each_gets_its_own_answer() {
    let (server, mut client) = start(config());
    let books = ["Emma", "Dracula", "Kidnapped", "Villette"];
    let asks = books.map(|book| (ASK, json!({"text": format!("Who wrote {book}?"), "top": 1})));
    let tracks = ["Lotus", "Siam"].map(|it| (TRACK, json!({"turn": {"inform": {"name": it}}})));
    let others = [(ASK, who_wrote_emma()), (ASK, json!({"text": "", "entities": ["Emmma"]}))];
    let bodies: Vec<_> = asks.into_iter().chain(tracks).chain(others).collect();
    let gist = |body: &str| {
        let it: Value = serde_json::from_str(body).unwrap();
        let (answers, best) = (&it["answers"], &it["entities"][0]["name"]);
        json!([answers[0]["path"], answers.as_array().map(Vec::len), best, it["error"]])
    };
    let alone: Vec<_> = bodies.iter().map(|it| gist(&client.post(it.0, &it.1).body)).collect();

    let mut crowd: Vec<_> = (0..64).map(|_| Client::to(server.address())).collect();
    super::eventually(|| {
        for (member, (path, body)) in crowd.iter_mut().zip(bodies.iter().cycle()) {
            member.write(&request(&format!("POST {path}"), JSON, &body.to_string()));
        }
        for (member, expected) in crowd.iter_mut().zip(alone.iter().cycle()) {
            assert_eq!(gist(&member.read().body), *expected);
        }
        ["walker", "ikg"].iter().all(|model| {
            let [requests, batches] = ["sum", "count"]
                .map(|it| client.metric(&format!("kgdial_batch_size_{it}{{model=\"{model}\"}}")));
            requests > batches
        })
    });
}

#[test]
fn a_missing_model_route_or_method_is_named() {
    let load = || Ok(Models { ikg: Some(ikg(TOWN)?), ..Models::default() });
    let server = Server::start(config(), load).unwrap();
    let mut client = Client::to(server.address());
    client.post(TRACK, &wanting_pizza()).json();
    client.post(ASK, &who_wrote_emma()).refused(404, "--walker");
    assert_eq!(client.get("/v1/models").json()["walker"], Value::Null);
    client.get("/v2").refused(404, "/openapi.json");
    let response = client.get(TRACK);
    response.refused(405, "Allow");
    assert!(response.head.contains("allow: post"));
    crate::support::assert_fails(Server::start(config(), || Ok(Models::default())), "needs a");
}

#[test]
fn metrics_count_by_route_and_status_and_hold_no_text_of_a_request() {
    let (_server, mut client) = start(config());
    for body in [who_wrote_emma(), who_wrote_emma(), json!({"Emma": 1})] {
        client.post(ASK, &body);
    }
    client.get("/Emma");
    for (series, count) in [
        (r#"kgdial_requests_total{route="/v1/walker/ask",status="200"}"#, 2.0),
        (r#"kgdial_requests_total{route="/v1/walker/ask",status="422"}"#, 1.0),
        (r#"kgdial_requests_total{route="other",status="404"}"#, 1.0),
        (r#"kgdial_request_duration_seconds_count{route="/v1/walker/ask"}"#, 3.0),
        (r#"kgdial_batch_size_count{model="walker"}"#, 2.0),
        ("kgdial_connections", 1.0),
    ] {
        assert_eq!(client.metric(series), count, "{series}");
    }
    assert!(!client.get("/metrics").body.contains("Emma"));
}
