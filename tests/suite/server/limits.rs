//! Bad input, overload and slow clients.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use kgdial::server::Config;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::client::{Client, JSON, request};
use super::{ASK, TRACK, config, eventually, start, who_wrote_emma};

fn state_of(count: usize) -> Value {
    let constraint = |at| json!({"attribute": "Cuisine", "value": format!("{at}"), "weight": 1});
    json!({"constraints": Vec::from_iter((0..count).map(constraint))})
}

fn turn_of(count: usize) -> Value {
    json!({"inform": {"Cuisine": Vec::from_iter(0..count)}})
}

#[test]
fn each_limit_admits_its_size_and_names_its_field_past_that() {
    let (_server, mut client) = start(config());
    type Body = fn(usize) -> Value;
    let cases: [(&str, &str, usize, Body); 9] = [
        (ASK, "top", 100, |n| json!({"text": "Emma", "top": n})),
        (ASK, "text", 100_000, |n| json!({"text": "a".repeat(n)})),
        (ASK, "history", 100, |n| json!({"text": "", "history": vec!["Emma"; n]})),
        (ASK, "history[1]", 100_000, |n| json!({"text": "", "history": ["", "a".repeat(n)]})),
        (ASK, "entities", 64, |n| json!({"text": "", "entities": vec!["Emma"; n]})),
        (TRACK, "top", 100, |n| json!({"top": n})),
        (TRACK, "turn", 200, |n| json!({"turn": turn_of(n)})),
        (TRACK, "state.constraints", 1000, |n| json!({"state": state_of(n)})),
        (TRACK, "beliefs", 16, |n| json!({"beliefs": vec!["price"; n]})),
    ];
    for (path, field, most, body) in cases {
        client.post(path, &body(most)).json();
        assert_eq!(client.post(path, &body(most + 1)).refused(422, &most.to_string()), field);
    }
}

#[test]
fn a_bad_value_names_its_field() {
    let (_server, mut client) = start(config());
    let huge = json!({"constraints": [{"attribute": "a", "value": "b", "weight": 1e300}]});
    for (path, body, field, cause) in [
        (ASK, json!({}), "text", "required"),
        (ASK, json!({"text": "", "history": ["", 7]}), "history[1]", "expected a string"),
        (ASK, json!({"text": "", "tpo": 1}), "tpo", "unknown field"),
        (ASK, json!({"text": "", "top": 0}), "top", "from 1"),
        (ASK, json!({"text": "", "top": -1}), "top", "-1"),
        (ASK, json!({"text": "", "entities": ["Emmma"]}), "entities", "\"Emma\""),
        (TRACK, json!({"turn": {"infrom": {}}}), "turn.infrom", "unknown field"),
        (TRACK, json!({"turn": {"confidence": 2}}), "turn", "confidence"),
        (TRACK, json!({"transition": {"decay": 2}}), "transition.decay", "from 0 to 1"),
        (TRACK, json!({"transition": "forget"}), "transition", "replace"),
        (TRACK, json!({"state": huge}), "state.constraints", "finite weight"),
        (TRACK, json!({"beliefs": ["price", "cusine"]}), "beliefs[1]", "Cuisine"),
    ] {
        assert_eq!(client.post(path, &body).refused(422, cause), field, "{body}");
    }
    for body in ["", "[]", "{\"text\": ", "{\"text\": \"\"} {}", "{\"text\": \"\\ud800\"}"] {
        client.send("POST /v1/walker/ask", JSON, body).refused(400, "one JSON object");
    }
    client.send("POST /v1/walker/ask", JSON, "\u{feff} {\"text\": \"\", \"top\": null}").json();
}

#[test]
fn any_state_that_a_client_edits_gets_finite_scores() {
    let (server, _) = start(config());
    let slot = prop::sample::select(vec![
        ("Cuisine", "Thai"),
        ("cuisine", "THAI"),
        ("name", "Siam"),
        ("Price", "Cheap"),
        ("", ""),
    ]);
    let weight = prop::sample::select(vec![0.0, 1e-30, 0.5, 1.0, -1.0, 7.0, 3e38, -3e38]);
    let constraint = (slot, weight).prop_map(|((attribute, value), weight)| {
        json!({"attribute": attribute, "value": value, "weight": weight})
    });
    let case = (prop::collection::vec(constraint, 0..12), any::<bool>());
    let check = |(constraints, heatmap): (Vec<Value>, bool)| {
        let state = json!({"constraints": constraints});
        let body = json!({"state": state, "turn": turn_of(1), "heatmap": heatmap});
        let response = Client::to(server.address()).post(TRACK, &body);
        // JSON has null in place of NaN and infinity.
        prop_assert!(response.status == 200 && !response.body.contains("null"), "{response:?}");
        Ok(())
    };
    TestRunner::new(crate::support::seeded(100)).run(&case, check).unwrap();
}

#[test]
fn a_large_body_or_head_is_refused_before_it_has_all_arrived() {
    let (server, mut client) = start(config());
    let most = 256 << 10;
    client.send("POST /v1/ikg/track", JSON, &format!("{{{}}}", " ".repeat(most - 2))).json();
    let head = format!("POST {TRACK} HTTP/1.1\r\n{JSON}");
    let declared = format!("{head}Content-Length: {}\r\n\r\n", most + 1);
    let chunk = " ".repeat(most + 1);
    let chunked = format!("{head}Transfer-Encoding: chunked\r\n\r\nfffff\r\n{chunk}");
    for text in [declared, chunked] {
        Client::to(server.address()).write(&text).read().refused(413, "262144 bytes");
    }
    let endless = format!("{head}Cookie: {}", "a".repeat(32 << 10));
    assert_eq!(client.write(&endless[..32 << 10]).read().status, 431);
}

#[test]
fn overload_gets_a_503_and_the_server_recovers() {
    let (server, mut client) = start(Config { workers: 1, queue: 1, ..config() });
    let slow = json!({"text": "Who wrote Emma? ".repeat(500)}).to_string();
    let mut crowd: Vec<_> = (0..16).map(|_| Client::to(server.address())).collect();
    eventually(|| {
        crowd.iter_mut().for_each(|it| _ = it.write(&request("POST /v1/walker/ask", JSON, &slow)));
        let (served, refused): (Vec<_>, Vec<_>) =
            crowd.iter_mut().map(Client::read).partition(|it| it.status == 200);
        for response in &refused {
            response.refused(503, "the queue is full");
            assert!(response.head.contains("retry-after: 1"));
        }
        assert!(!served.is_empty());
        !refused.is_empty()
    });
    client.post(ASK, &who_wrote_emma()).json();
}

#[test]
fn a_client_that_stalls_loses_its_connection() {
    let client_timeout = Duration::from_secs(1);
    let (server, mut silent) = start(Config { client_timeout, ..config() });
    let [mut in_head, mut in_body, mut deaf] = [(); 3].map(|()| Client::to(server.address()));
    in_head.write("GET /healthz HTTP/1.1\r\nHo");
    in_body.write(request("POST /v1/ikg/track", JSON, "{}").trim_end_matches('}'));
    // It asks and never reads, so the server's writes stall, and then its own until it is cut off.
    let asking = request("GET /openapi.json", JSON, "").repeat(100);
    let mut writes = std::iter::repeat_with(|| deaf.0.get_mut().write_all(asking.as_bytes()));
    let cut = writes.find_map(Result::err).unwrap().kind();
    assert!(!matches!(cut, ErrorKind::WouldBlock | ErrorKind::TimedOut), "{cut}");

    in_body.read().refused(408, "did not arrive");
    assert!(silent.is_closed() && in_head.is_closed() && in_body.is_closed());
}

#[test]
fn a_connection_past_the_limit_is_answered_only_for_probes() {
    let (server, mut first) = start(Config { connections: 1, ..config() });
    first.get("/v1/models").json();
    Client::to(server.address()).get("/v1/models").refused(503, "too many connections");
    let mut second = Client::to(server.address());
    second.write(&request("GET /healthz", JSON, ""));
    second.read().json();
}

#[test]
fn long_values_and_comparisons_are_rejected() {
    let (_server, mut client) = start(config());
    for (value, cause) in [
        (json!("x".repeat(2000)), "the limit is 1024"),
        (json!(vec!["x".repeat(1000); 100]), "the limit is 32768"),
        (json!(">cheap"), "only = and != are supported"),
    ] {
        client
            .post(super::TRACK, &json!({"turn": {"inform": {"price": value}}}))
            .refused(422, cause);
    }
}
