//! The OpenAPI document describes the server that serves it.

use serde_json::{Value, json};

use super::client::JSON;
use super::{ASK, config, start};

/// Checks a value's types and keys against a schema of the document.
#[track_caller]
fn conforms(document: &Value, schema: &Value, value: &Value) {
    if let Some(reference) = schema["$ref"].as_str() {
        return conforms(document, document.pointer(&reference[1..]).unwrap(), value);
    }
    let is = |kind: &Value| match kind.as_str().unwrap() {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.is_u64(),
        "boolean" => value.is_boolean(),
        _ => value.is_null(),
    };
    let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
    assert!(kinds.iter().any(is), "{value} is not a {schema}");
    for key in schema["required"].as_array().into_iter().flatten() {
        assert!(value.get(key.as_str().unwrap()).is_some(), "{value} lacks {key}");
    }
    for (key, member) in value.as_object().into_iter().flatten() {
        let its = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
        assert!(its.is_object(), "{key} is not specified");
        conforms(document, its, member);
    }
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        conforms(document, schema["prefixItems"].get(at).unwrap_or(&schema["items"]), item);
    }
}

#[test]
fn every_operation_answers_its_example_as_specified() {
    let (_server, mut client) = start(config());
    let document = client.get("/openapi.json").json();
    let paths = document["paths"].as_object().unwrap();
    assert_eq!(paths.len(), 7);
    for (path, operations) in paths {
        for (method, operation) in operations.as_object().unwrap() {
            let example = operation["requestBody"]["content"]["application/json"].get("example");
            let body = example.map(Value::to_string).unwrap_or_default();
            let response = client.send(&format!("{} {path}", method.to_uppercase()), JSON, &body);
            let content = operation["responses"]["200"]["content"].as_object().unwrap();
            let (kind, content) = content.iter().next().unwrap();
            assert!(response.head.contains(&format!("content-type: {kind}")), "{path}");
            if kind == "application/json" {
                conforms(&document, &content["schema"], &response.json());
            }
        }
    }
    let problem = serde_json::from_str(&client.post(ASK, &json!({})).body).unwrap();
    conforms(&document, &document["components"]["schemas"]["Problem"], &problem);
}

#[test]
fn the_request_fields_are_those_that_are_specified() {
    let (_server, mut client) = start(config());
    let document = client.get("/openapi.json").json();
    for (path, schema) in [(ASK, "Ask"), (super::TRACK, "Track")] {
        // The refusal of an unknown field lists the known ones, in backticks.
        let refusal = client.post(path, &json!({"?": 1})).body;
        let mut known: Vec<_> = refusal.split('`').skip(3).step_by(2).collect();
        known.sort_unstable();
        let specified = document["components"]["schemas"][schema]["properties"].as_object();
        assert_eq!(known, Vec::from_iter(specified.unwrap().keys()));
    }
}
