//! Who is served.

use std::fmt;
use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::problem::Problem;
use crate::{Error, Result};

const MIN_TOKEN_CHARS: usize = 16;

/// Who may use the models and read the metrics.
#[derive(Clone, Debug)]
pub enum Access {
    /// Programs on this machine. The address must be a loopback one, and so must each request's `Host`:
    /// otherwise a web page could read the replies by pointing its own name at 127.0.0.1.
    Local,
    /// Whoever sends this bearer token.
    Token(Token),
    /// Whoever can connect.
    Open,
}

/// A secret that `Debug` does not show.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// It needs 16 or more printable ASCII characters. Space around it is dropped.
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim();
        if text.len() < MIN_TOKEN_CHARS || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::Invalid(format!(
                "a token needs {MIN_TOKEN_CHARS} or more printable ASCII characters and no space; `openssl rand -hex 32` makes one"
            )));
        }
        Ok(Self(text.to_owned()))
    }

    fn is_in(&self, headers: &HeaderMap) -> bool {
        let sent = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
        sent.is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer")
                && token.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

impl Access {
    /// A public route tells nothing of the models, and needs no token.
    pub(super) fn admit(&self, headers: &HeaderMap, is_public: bool) -> Result<(), Problem> {
        match self {
            Self::Local if !names_loopback(headers) => Err(Problem::new(
                StatusCode::FORBIDDEN,
                "the Host header must be localhost or a loopback address; behind a proxy, start the server with a token or --no-auth",
            )),
            Self::Token(token) if !is_public && !token.is_in(headers) => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "the Authorization header must be `Bearer TOKEN`, with the server's token",
            )),
            _ => Ok(()),
        }
    }
}

fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    authority.is_some_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
    })
}
