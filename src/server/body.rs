//! JSON bodies, and the limits that the routes share.

use std::fmt::Display;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::problem::Problem;

const MAX_BODY_BYTES: usize = 256 << 10;
const MAX_TOP: usize = 100;
pub(super) const JSON: &str = "application/json";

/// A reply that is already serialised, so that the threads that read and write need not.
#[derive(Clone, Debug)]
pub(super) struct Json(pub Vec<u8>);

impl Json {
    pub fn of(value: &impl Serialize) -> Self {
        let mut bytes = Vec::with_capacity(1024);
        serde_json::to_writer(&mut bytes, value).expect("replies have only text as keys");
        Self(bytes)
    }
}

impl IntoResponse for Json {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, HeaderValue::from_static(JSON))], Body::from(self.0)).into_response()
    }
}

/// A page of another origin cannot send this type without a preflight, which the server never grants.
pub(super) fn require_json(headers: &HeaderMap) -> Result<(), Problem> {
    let kind = headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()?.split(';').next());
    if kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case(JSON)) {
        return Ok(());
    }
    let error = format_args!("the Content-Type header must be {JSON}");
    Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, error))
}

pub(super) async fn read<T: DeserializeOwned>(
    request: Request,
    time_limit: Duration,
) -> Result<T, Problem> {
    require_json(request.headers())?;
    let too_large = || {
        let error = format_args!("the body is over the limit of {MAX_BODY_BYTES} bytes");
        Problem::new(StatusCode::PAYLOAD_TOO_LARGE, error)
    };
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let body = Limited::new(request.into_body(), MAX_BODY_BYTES).collect();
    match tokio::time::timeout(time_limit, body).await {
        Ok(Ok(body)) => parse(&body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(malformed(error)),
        Err(_) => {
            let error = format_args!("the body did not arrive within {time_limit:?}");
            Err(Problem::new(StatusCode::REQUEST_TIMEOUT, error))
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Problem> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // Serde would also take a struct's fields as an array.
    if !bytes.trim_ascii_start().starts_with(b"{") {
        return Err(malformed("it does not start with {"));
    }
    let mut parser = serde_json::Deserializer::from_slice(bytes);
    let value = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
        match (error.inner().is_data(), error.path().iter().next()) {
            (true, Some(_)) => Problem::field(error.path(), error.inner()),
            (true, None) => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            (false, _) => malformed(error),
        }
    })?;
    parser.end().map(|()| value).map_err(malformed)
}

fn malformed(cause: impl Display) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, format_args!("the body must be one JSON object: {cause}"))
}

/// Refuses a field with more than `most` of `unit`.
pub(super) fn at_most(
    field: impl Display,
    count: usize,
    most: usize,
    unit: &str,
) -> Result<(), Problem> {
    if count <= most {
        return Ok(());
    }
    Err(Problem::field(field, format_args!("has {count} {unit}, and the limit is {most}")))
}

pub(super) fn check_top(top: usize) -> Result<(), Problem> {
    if (1..=MAX_TOP).contains(&top) {
        return Ok(());
    }
    Err(Problem::field("top", format_args!("must be from 1 to {MAX_TOP}, not {top}")))
}
