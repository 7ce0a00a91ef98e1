//! Who is served.

use kgdial::server::{Access, Config, Token};

use super::client::JSON;
use super::{config, start};
use crate::support::assert_fails;

const TOKEN: &str = "0123456789abcdef";

#[test]
fn without_a_token_only_a_loopback_host_is_served() {
    let (server, mut client) = start(config());
    let mut status = |path, host: &str| client.send(path, &format!("Host: {host}\r\n"), "").status;
    for host in ["localhost", "LOCALHOST:80", &server.address().to_string(), "[::1]:8080"] {
        assert_eq!(status("GET /v1/models", host), 200, "{host}");
    }
    for host in ["page.example", "localhost.example", "127.0.0.1.example:80", "0.0.0.0", ""] {
        assert_eq!([status("GET /v1/models", host), status("GET /", host)], [403; 2], "{host}");
    }
    client.send("GET /metrics", "", "").refused(403, "Host");

    let (_server, mut client) = start(Config { access: Access::Open, ..config() });
    client.send("GET /v1/models", "Host: proxy.example\r\n", "").json();
}

#[test]
fn a_page_of_another_origin_can_neither_read_nor_post() {
    let (server, mut client) = start(config());
    let origin = "Host: localhost\r\nOrigin: http://page.example\r\n";
    let preflight = format!("{origin}Access-Control-Request-Method: POST\r\n");
    for (line, headers) in [("GET /v1/models", origin), ("OPTIONS /v1/walker/ask", &preflight)] {
        let head = client.send(line, headers, "").head;
        assert!(!head.contains("access-control") && head.contains("nosniff"), "{head}");
    }
    // These are what a browser sends with no preflight.
    for kind in ["", "Content-Type: text/plain; application/json\r\n"] {
        for line in ["POST /v1/reload", "POST /v1/ikg/track"] {
            let mut client = super::Client::to(server.address());
            client.send(line, &format!("{origin}{kind}"), "{}").refused(415, "Content-Type");
        }
    }
    assert_eq!(client.get("/v1/models").json()["generation"], 1);
    let head = client.get("/").head;
    assert!(head.contains("default-src 'none'") && !head.contains("unsafe"), "{head}");
}

#[test]
fn a_token_guards_all_but_the_probes_and_the_embedded_files() {
    let access = Access::Token(Token::new(&format!("{TOKEN}\n")).unwrap());
    assert!(!format!("{access:?}").contains(TOKEN));
    let (_server, mut client) = start(Config { access, ..config() });
    let with = |value: &str| format!("{JSON}Authorization: {value}\r\n");
    let wrong = ["Bearer ", "Bearer 0123456789abcde", "Bearer 0123456789abcdefg", TOKEN];
    let posts = ["POST /v1/walker/ask", "POST /v1/ikg/track", "POST /v1/reload"];
    for line in posts.into_iter().chain(["GET /v1/models", "GET /metrics"]) {
        for headers in wrong.map(with).into_iter().chain([JSON.to_owned()]) {
            let response = client.send(line, &headers, "");
            response.refused(401, "Authorization");
            assert!(response.head.contains("www-authenticate: bearer"));
        }
    }
    let headers = with(&format!("bearer {TOKEN}")).replace("localhost", "service.example");
    client.send("POST /v1/ikg/track", &headers, "{}").json();
    for path in ["/healthz", "/readyz", "/openapi.json", "/", "/page/main.js"] {
        assert_eq!(client.get(path).status, 200, "{path}");
    }
    for weak in ["", "short", "sixteen or more, with spaces"] {
        assert_fails(Token::new(weak), "16 or more");
    }
}
