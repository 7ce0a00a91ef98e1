//! `kgdial serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use kgdial::compute::Device;
use kgdial::server::{Access, Config, Models, Server, Token};
use kgdial::store::Input;
use kgdial::walker::Walker;
use kgdial::{Error, Result};
use serde_json::json;
use tracing::Level;

use super::ikg::GraphOptions;
use super::{Common, demo, output};

const TOKEN_VARIABLE: &str = "KGDIAL_TOKEN";
/// The open files that are not connections: models, logs, the driver's handles and the listener.
const RESERVED_FILE_COUNT: usize = 256;

#[derive(Args)]
#[command(
    mut_arg("graph", |it| it.long("ikg").value_name("GRAPH").required(false)),
    mut_group("GraphOptions", |it| it.requires("graph")),
    group(ArgGroup::new("models").args(["walker", "graph", "demo"]).multiple(true).required(true)),
    after_help = "\
--threads sets the workers of each model: by default one for each core, or two on a GPU.
SIGHUP reloads the files, and SIGTERM drains and stops.

Examples:
  kgdial serve --demo
  kgdial serve --walker model.safetensors --ikg restaurants.csv
  kgdial serve --walker model.safetensors --listen 0.0.0.0:8080 --token-file token.txt"
)]
pub struct Arguments {
    /// A model from `walker train`
    #[arg(long, value_name = "MODEL")]
    walker: Option<PathBuf>,
    /// Serve both systems on small embedded samples
    #[arg(long, conflicts_with_all = ["walker", "graph"])]
    demo: bool,
    /// The address and port; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value_t = Config::default().listen)]
    listen: SocketAddr,
    /// Serve only clients that send the bearer token in this file [default: $KGDIAL_TOKEN, if set]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serve anyone who can connect, on any address and under any host name
    #[arg(long, conflicts_with = "token_file")]
    no_auth: bool,
    /// Log each request's route, status and time
    #[arg(long)]
    access_log: bool,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    ikg: Option<GraphOptions>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// The most requests that a worker answers together [default: 16, or 1024 on a GPU]
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// The most requests that wait for each model; one more gets a 503 [default: 256, or 4096 on a GPU]
    #[arg(long, value_name = "N")]
    queue: Option<usize>,
    /// The most open connections [default: 960, or up to 4096 on a GPU]
    #[arg(long, value_name = "N")]
    connections: Option<usize>,
    /// A request that is not answered in this time gets a 503
    #[arg(long, value_name = "SECONDS", default_value_t = Config::default().timeout.as_secs_f64())]
    timeout: f64,
    /// How long a client may be idle, or stall while it sends or reads
    #[arg(long, value_name = "SECONDS", default_value_t = Config::default().client_timeout.as_secs_f64())]
    client_timeout: f64,
    /// How long a spare core polls for a lone request's answer; 0 saves CPU time and adds latency
    #[arg(long, value_name = "SECONDS", default_value_t = Config::default().poll.as_secs_f64())]
    poll: f64,
    /// How long to go on accepting after SIGTERM, while /readyz says 503
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0)]
    drain_delay: f64,
}

impl Arguments {
    fn access(&self) -> Result<Access> {
        let token = match (&self.token_file, std::env::var_os(TOKEN_VARIABLE)) {
            (Some(path), _) => Token::new(Input::read(path)?.text())
                .map_err(|error| Error::Invalid(format!("{}: {error}", path.display()))),
            (None, Some(_)) if self.no_auth => {
                Err(Error::Invalid(format!("--no-auth was given, but {TOKEN_VARIABLE} is set")))
            }
            (None, Some(text)) => Token::new(&text.to_string_lossy())
                .map_err(|error| Error::Invalid(format!("{TOKEN_VARIABLE}: {error}"))),
            (None, None) => return Ok(if self.no_auth { Access::Open } else { Access::Local }),
        };
        token.map(Access::Token)
    }

    fn config(&self, common: &Common, device: &Device) -> Result<Config> {
        let Limits { batch, queue, connections, timeout, client_timeout, poll, drain_delay } =
            self.limits;
        let seconds = |flag: &str, seconds: f64| {
            Duration::try_from_secs_f64(seconds)
                .map_err(|error| Error::Invalid(format!("{flag}: {error}")))
        };
        let defaults = Config::for_device(device);
        Ok(Config {
            listen: self.listen,
            access: self.access()?,
            workers: common.threads.unwrap_or(defaults.workers),
            batch: batch.unwrap_or(defaults.batch),
            queue: queue.unwrap_or(defaults.queue),
            connections: connections.unwrap_or_else(|| reserve_connections(&defaults)),
            timeout: seconds("--timeout", timeout)?,
            client_timeout: seconds("--client-timeout", client_timeout)?,
            poll: seconds("--poll", poll)?,
            drain_delay: seconds("--drain-delay", drain_delay)?,
        })
    }

    fn load(&self, device: &Device, seed: u64) -> Result<Models> {
        if self.demo {
            return demo::models(device, seed);
        }
        Ok(Models {
            walker: self.walker.as_ref().map(|path| Walker::open(path, device)).transpose()?,
            ikg: self
                .ikg
                .as_ref()
                .map(|options| options.open_with_log(device, log_report))
                .transpose()?,
            ..Models::default()
        })
    }
}

/// Returns a connection limit that can fill the default queue, as far as the soft limit on open
/// files can be raised for it.
fn reserve_connections(defaults: &Config) -> usize {
    if defaults.queue <= defaults.connections {
        return defaults.connections;
    }
    let file_limit = rlimit::increase_nofile_limit((defaults.queue + RESERVED_FILE_COUNT) as u64);
    let available = (file_limit.unwrap_or(0) as usize).saturating_sub(RESERVED_FILE_COUNT);
    available.clamp(defaults.connections, defaults.queue)
}

/// On the CPU, each worker computes on its own thread. On a GPU, the workers share the device's
/// threads to build their batches.
fn open_device(common: &Common) -> Result<Device> {
    let device = Device::open_reporting(common.device, common.threads.unwrap_or(0), |cause| {
        tracing::warn!(%cause, "passed over a GPU");
    })?;
    let device = if device.is_gpu() { device } else { Device::cpu(1)? };
    device.with_precision(common.precision)
}

pub fn run(arguments: Arguments, common: &Common) -> Result<()> {
    start_logging(if arguments.access_log { Level::DEBUG } else { Level::INFO });
    let device = open_device(common)?;
    let config = arguments.config(common, &device)?;
    let seed = common.seed;
    Server::start(config, move || arguments.load(&device, seed))?.run_until_signal(|address| {
        let url = format!("http://{address}");
        if common.json {
            output::json(&json!({"address": address, "url": url}))
        } else {
            output::line(format_args!("Listening on {url}"))
        }
    })
}

fn log_report(path: &std::path::Path, report: &kgdial::graph::ReadReport) {
    tracing::info!(file = %path.display(), report = report.summarize(), "read");
}

/// JSON lines on stderr.
fn start_logging(level: Level) {
    let lines = tracing_subscriber::fmt().json().flatten_event(true).with_target(false);
    // Its own complaint about a closed stderr would panic.
    lines.log_internal_errors(false).with_max_level(level).with_writer(std::io::stderr).init();
    // A panic's message can quote a user's text, so only its place is logged.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(at = panic.location().map(ToString::to_string), "panic");
    }));
}
