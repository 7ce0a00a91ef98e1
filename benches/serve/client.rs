//! The server's process, and a load generator on one thread.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;

use crate::Result;

const MEMORY_SAMPLES: u32 = 6;

pub struct Serving {
    child: Child,
    address: SocketAddr,
    requests: Arc<[String]>,
    runtime: Runtime,
}

#[derive(Default)]
pub struct Load {
    pub answered: usize,
    pub errors: usize,
    pub resident_mib: Vec<Option<f64>>,
}

impl Serving {
    pub fn start(
        flag: &str,
        file: &Path,
        route: &str,
        bodies: impl Iterator<Item = Value>,
    ) -> Result<Self> {
        let head =
            format!("POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json");
        let request =
            |body: String| format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let requests = bodies.map(|body| request(body.to_string())).collect();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_kgdial"));
        command.args(["serve", "--listen", "127.0.0.1:0", "--device", "cpu", "--json", flag]);
        let mut child =
            command.arg(file).env_remove("KGDIAL_TOKEN").stdout(Stdio::piped()).spawn()?;
        let line = BufReader::new(child.stdout.take().ok_or("no stdout")?).lines().next();
        let started: Value = serde_json::from_str(&line.ok_or("the server did not start")??)?;
        let address = serde_json::from_value(started["address"].clone())?;
        Ok(Self { child, address, requests, runtime })
    }

    /// The time of each of these requests, with no other under way.
    pub fn one_by_one(&self, numbers: Range<usize>) -> Result<Vec<Duration>> {
        self.runtime.block_on(async {
            let (mut connection, mut times) = (Connection::open(self.address).await?, Vec::new());
            for number in numbers {
                let start = Instant::now();
                if !connection.exchange(&self.requests[number % self.requests.len()]).await? {
                    return Err(String::from_utf8_lossy(&connection.body).into());
                }
                times.push(start.elapsed());
            }
            Ok(times)
        })
    }

    pub fn load(&self, connections: usize, time: Duration) -> Result<Load> {
        let (start, next) = (Instant::now(), Arc::new(AtomicUsize::new(0)));
        let client = |_| {
            let (address, requests, next) = (self.address, self.requests.clone(), next.clone());
            self.runtime.spawn(async move {
                let (mut connection, mut load) =
                    (Connection::open(address).await?, Load::default());
                while start.elapsed() < time {
                    match connection
                        .exchange(&requests[next.fetch_add(1, Relaxed) % requests.len()])
                        .await?
                    {
                        true => load.answered += 1,
                        false => load.errors += 1,
                    }
                }
                Result::Ok(load)
            })
        };
        let (clients, mut total) = (Vec::from_iter((0..connections).map(client)), Load::default());
        self.runtime.block_on(async {
            for sample in 1..=MEMORY_SAMPLES {
                tokio::time::sleep_until((start + time * sample / MEMORY_SAMPLES).into()).await;
                total.resident_mib.push(self.resident_mib());
            }
            for client in clients {
                let load = client.await??;
                total.answered += load.answered;
                total.errors += load.errors;
            }
            Ok(total)
        })
    }

    /// Only Linux tells it this way.
    fn resident_mib(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        let kib: f64 = line.trim_end_matches("kB").trim().parse().ok()?;
        Some((kib / 102.4).round() / 10.0)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

struct Connection {
    stream: tokio::io::BufReader<TcpStream>,
    head: String,
    body: Vec<u8>,
}

impl Connection {
    async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream: tokio::io::BufReader::new(stream),
            head: String::new(),
            body: Vec::new(),
        })
    }

    /// Reads the whole reply, and tells whether it is a success.
    async fn exchange(&mut self, request: &str) -> Result<bool> {
        self.stream.write_all(request.as_bytes()).await?;
        self.head.clear();
        while !self.head.ends_with("\r\n\r\n") {
            if self.stream.read_line(&mut self.head).await? == 0 {
                return Err("the server closed the connection".into());
            }
        }
        let length = self.head.lines().find_map(|line| line.strip_prefix("content-length: "));
        self.body.resize(length.ok_or("a reply has no length")?.parse()?, 0);
        self.stream.read_exact(&mut self.body).await?;
        Ok(self.head.starts_with("HTTP/1.1 200"))
    }
}
