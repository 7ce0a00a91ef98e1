//! HTTP/1.1 over a bare socket, so that tests can also send what no library would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

pub const JSON: &str = "Host: localhost\r\nContent-Type: application/json\r\n";

pub struct Client(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: String,
}

/// `line` is a method and a path, and each of the `headers` ends its line.
pub fn request(line: &str, headers: &str, body: &str) -> String {
    format!("{line} HTTP/1.1\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len())
}

impl Client {
    pub fn to(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        // So that a server that hangs fails its test.
        let patience = Some(Duration::from_secs(300));
        stream.set_read_timeout(patience).and(stream.set_write_timeout(patience)).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn write(&mut self, text: &str) -> &mut Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    pub fn read(&mut self) -> Response {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(self.0.read_line(&mut head).unwrap() > 0, "closed after {head:?}");
        }
        let head = head.to_lowercase();
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        self.0.read_exact(&mut body).unwrap();
        Response { status: head[9..12].parse().unwrap(), head, body: body.try_into().unwrap() }
    }

    pub fn send(&mut self, line: &str, headers: &str, body: &str) -> Response {
        self.write(&request(line, headers, body)).read()
    }

    pub fn get(&mut self, path: &str) -> Response {
        self.send(&format!("GET {path}"), JSON, "")
    }

    pub fn post(&mut self, path: &str, body: &Value) -> Response {
        self.send(&format!("POST {path}"), JSON, &body.to_string())
    }

    /// Waits for the server to close the connection, with nothing more said.
    pub fn is_closed(&mut self) -> bool {
        self.0.read(&mut [0]).unwrap() == 0
    }

    /// The value of a series, or 0 if there is none yet.
    pub fn metric(&mut self, series: &str) -> f64 {
        let text = self.get("/metrics").body;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }
}

impl Response {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }

    /// Asserts a refusal whose message holds `cause`, and returns the field that it names.
    #[track_caller]
    pub fn refused(&self, status: u16, cause: &str) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        let problem: Value = serde_json::from_str(&self.body).unwrap();
        assert!(problem["error"].as_str().unwrap().contains(cause), "{problem} lacks {cause:?}");
        problem["field"].clone()
    }
}
