//! The routes, and what every request passes through. `openapi.json` is their specification.

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONNECTION, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use serde_json::json;

use super::body::{self, JSON, Json};
use super::ikg::Track;
use super::metrics;
use super::pool::Outcome;
use super::problem::Problem;
use super::service::Service;
use super::walker::Ask;

type Shared = State<Arc<Service>>;

/// The page may load only its own files, and no script of it can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const STYLE: &str = "text/css; charset=utf-8";
const SCRIPT: &str = "text/javascript; charset=utf-8";

/// Each embedded file's path, type and text.
const FILES: &[(&str, &str, &str)] = &[
    ("/openapi.json", JSON, include_str!("openapi.json")),
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page/icon.svg", "image/svg+xml", include_str!("page/icon.svg")),
    ("/page/style.css", STYLE, include_str!("page/style.css")),
    ("/page/walker.css", STYLE, include_str!("page/walker.css")),
    ("/page/ikg.css", STYLE, include_str!("page/ikg.css")),
    ("/page/main.js", SCRIPT, include_str!("page/main.js")),
    ("/page/api.js", SCRIPT, include_str!("page/api.js")),
    ("/page/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/page/walker.js", SCRIPT, include_str!("page/walker.js")),
    ("/page/paths.js", SCRIPT, include_str!("page/paths.js")),
    ("/page/attention.js", SCRIPT, include_str!("page/attention.js")),
    ("/page/ikg.js", SCRIPT, include_str!("page/ikg.js")),
];

/// A route, as the guard and the metrics know it.
#[derive(Clone)]
struct Gate {
    service: Arc<Service>,
    route: &'static str,
    is_public: bool,
}

/// For connections past the limit, `is_overflow` leaves only the probes, and all else gets a 503.
pub(super) fn router(service: Arc<Service>, is_overflow: bool) -> Router {
    let gated = |route, is_public, handler: MethodRouter<Arc<Service>>| {
        handler.layer(from_fn_with_state(Gate { service: service.clone(), route, is_public }, pass))
    };
    let private = [
        ("/v1/walker/ask", post(ask)),
        ("/v1/ikg/track", post(track)),
        ("/v1/models", get(models)),
        ("/v1/reload", post(reload)),
        ("/metrics", get(scrape)),
    ];
    let probes = [("/healthz", get(health)), ("/readyz", get(readiness))];
    if is_overflow {
        let add_probe =
            |router: Router<_>, (path, handler)| router.route(path, gated(path, true, handler));
        let reject = axum::routing::any(|| async {
            Problem::busy("too many connections; try again shortly")
        });
        let router = probes.into_iter().fold(Router::new(), add_probe);
        return router.fallback(gated("other", true, reject)).with_state(service);
    }
    let files = FILES.iter().map(|&(path, kind, text)| {
        let headers = [(CONTENT_TYPE, kind), (CONTENT_SECURITY_POLICY, POLICY)];
        (path, get(move || async move { (headers, text) }))
    });
    let public = probes.into_iter().chain(files).map(|route| (true, route));
    let mut router = Router::new();
    for (is_public, (path, handler)) in public.chain(private.map(|route| (false, route))) {
        router = router.route(path, gated(path, is_public, handler.fallback(wrong_method)));
    }
    router.fallback(gated("other", true, axum::routing::any(not_found))).with_state(service)
}

/// Admits a request, and then counts and logs it by its route, never by what the client wrote.
async fn pass(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let (Gate { service, route, is_public }, start) = (gate, Instant::now());
    let mut response = match service.config.access.admit(request.headers(), is_public) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if service.is_draining() {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let (status, took) = (response.status().as_u16(), start.elapsed());
    service.metrics.count_request(route, status, took);
    tracing::debug!(route, status, micros = took.as_micros() as u64, "request");
    response
}

async fn ask(State(service): Shared, request: Request) -> Result<Response, Problem> {
    let ask: Ask = body::read(request, service.config.client_timeout).await?;
    let models = service.current();
    let reply = models
        .walker
        .as_ref()
        .ok_or_else(|| absent("Walker", "--walker"))?
        .run(ask.check()?)
        .await?;
    service.reply_budget.create_response(reply)
}

async fn track(State(service): Shared, request: Request) -> Result<Response, Problem> {
    let track: Track = body::read(request, service.config.client_timeout).await?;
    let models = service.current();
    let reply =
        models.ikg.as_ref().ok_or_else(|| absent("IKG", "--ikg"))?.run(track.check()?).await?;
    service.reply_budget.create_response(reply)
}

async fn models(State(service): Shared) -> Json {
    service.current().description.clone()
}

async fn reload(State(service): Shared, headers: HeaderMap) -> Outcome {
    body::require_json(&headers)?;
    service.clone().reload().await.map_err(|error| {
        Problem::new(StatusCode::CONFLICT, format_args!("the old models stay: {error}"))
    })?;
    Ok(models(State(service)).await)
}

async fn scrape(State(service): Shared) -> impl IntoResponse {
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], service.metrics.text())
}

async fn health(State(service): Shared) -> Outcome {
    if service.current().has_lost_a_device() {
        return Err(Problem::busy("the device is lost; restart the server"));
    }
    Ok(Json::of(&json!({"status": "ok"})))
}

async fn readiness(State(service): Shared) -> Outcome {
    if service.is_draining() {
        Err(Problem::busy("draining"))
    } else {
        health(State(service)).await
    }
}

async fn not_found() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "no such route; /openapi.json lists them")
}

async fn wrong_method() -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route takes only the methods in Allow")
}

fn absent(model: &str, flag: &str) -> Problem {
    let error = format_args!("this server has no {model}; start it with {flag}");
    Problem::new(StatusCode::NOT_FOUND, error)
}
