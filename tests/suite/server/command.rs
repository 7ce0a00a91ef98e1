//! `kgdial serve`, with real signals.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use kgdial::compute::Device;
use serde_json::{Value, json};

use super::client::{Client, JSON};
use super::{ASK, TOWN, TRACK, WALKER, eventually, wanting_pizza, who_wrote_emma};
use crate::support::Scratch;

const TOKEN: &str = "0123456789abcdef";

/// A running command, whose log is the file `log`.
struct Serving {
    child: Child,
    address: SocketAddr,
}

impl Serving {
    fn start(scratch: &Scratch, token: Option<&str>, flags: &[&str]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kgdial"));
        command.args("serve --listen 127.0.0.1:0 --timeout 600".split(' '));
        if !flags.contains(&"--device") {
            command.args(["--device", "cpu"]);
        }
        command.args(flags).current_dir(scratch.path(""));
        command.env_remove("KGDIAL_TOKEN").envs(token.map(|token| ("KGDIAL_TOKEN", token)));
        command.stdout(Stdio::piped()).stderr(std::fs::File::create(scratch.path("log")).unwrap());
        let mut child = command.spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let line = line.unwrap_or_else(|| panic!("{}", log(scratch))).unwrap();
        Self { child, address: line.strip_prefix("Listening on http://").unwrap().parse().unwrap() }
    }

    fn signal(&self, name: &str) {
        let line = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn log(scratch: &Scratch) -> String {
    std::fs::read_to_string(scratch.path("log")).unwrap()
}

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.file("town.csv", TOWN);
    scratch
}

#[test]
fn it_answers_as_the_command_line_does_and_logs_no_text_of_a_request() {
    let scratch = scratch();
    let flags = ["--walker", WALKER, "--ikg", "town.csv", "--rho", "0.1", "--access-log"];
    let mut serving = Serving::start(&scratch, None, &flags);
    let mut client = Client::to(serving.address);
    let asked = ["walker", "ask", WALKER, "Who wrote Emma?", "--json", "--device", "cpu"];
    assert_eq!(client.post(ASK, &who_wrote_emma()).json(), scratch.kgdial(&asked).json());
    let queried = "ikg query --graph town.csv --rho 0.1 --want pizza --json --device cpu";
    let mut tracked = client.post(TRACK, &wanting_pizza()).json();
    tracked.as_object_mut().unwrap().remove("state");
    assert_eq!(tracked, scratch.kgdial(&Vec::from_iter(queried.split(' '))).json());
    client.post(ASK, &json!({"text": "", "entities": ["Emmanuel"]})).refused(422, "Emmanuel");
    client.get("/Emma?pizza").refused(404, "no such route");

    serving.signal("TERM");
    assert!(serving.child.wait().unwrap().success());
    let log = log(&scratch);
    assert!(!log.contains("Emma") && !log.contains("izza"), "{log}");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| line["message"].as_str().unwrap())).join(" "),
        "read listening request request request request draining stopped"
    );
    assert_eq!([&lines[4]["route"], &lines[4]["status"]], [&json!(ASK), &json!(422)]);
}

#[test]
fn sighup_reloads_and_sigterm_turns_it_unready_while_it_still_serves() {
    let scratch = scratch();
    let serving = Serving::start(&scratch, None, &["--ikg", "town.csv", "--drain-delay", "600"]);
    let client = || Client::to(serving.address);
    let best = || client().post(TRACK, &wanting_pizza()).json()["entities"][0]["name"].clone();
    std::fs::remove_file(scratch.path("town.csv")).unwrap();
    serving.signal("HUP");
    eventually(|| log(&scratch).contains("the reload failed"));
    assert_eq!(best(), "Forno");
    scratch.file("town.csv", TOWN.replace("Forno", "Roma"));
    serving.signal("HUP");
    eventually(|| best() == "Roma");

    client().get("/readyz").json();
    serving.signal("TERM");
    eventually(|| client().get("/readyz").status == 503);
    assert!(client().get("/healthz").head.contains("connection: close"));
    assert_eq!(best(), "Roma");
}

#[test(cpu, emulator)]
fn the_default_limits_depend_on_the_device(device: Device) {
    let scratch = scratch();
    let read_limits = |flags: &[&str]| {
        let device_name = if device.is_gpu() { "cuda" } else { "cpu" };
        let flags = [&["--ikg", "town.csv", "--device", device_name], flags].concat();
        let serving = Serving::start(&scratch, None, &flags);
        let reply = Client::to(serving.address).post(TRACK, &wanting_pizza()).json();
        assert_eq!(reply["entities"][0]["name"], "Forno");
        let log = log(&scratch);
        let line: Value =
            serde_json::from_str(log.lines().find(|line| line.contains("listening")).unwrap())
                .unwrap();
        ["workers", "batch", "queue", "max_connections"].map(|key| line[key].as_u64().unwrap())
    };
    let core_count = std::thread::available_parallelism().unwrap().get() as u64;
    let (_, max_file_count) = rlimit::Resource::NOFILE.get().unwrap();
    let expected = match device.is_gpu() {
        true => [core_count.min(2), 1024, 4096, (max_file_count - 256).clamp(960, 4096)],
        false => [core_count, 16, 256, 960],
    };
    assert_eq!(read_limits(&[]), expected);
    assert_eq!(
        read_limits(&["--threads=3", "--batch=5", "--queue=7", "--connections=9"]),
        [3, 5, 7, 9]
    );
}

#[test]
fn a_token_comes_from_a_file_or_the_environment() {
    let scratch = scratch();
    scratch.file("token", format!("\u{feff}{TOKEN}\r\n"));
    for (variable, flags) in [(Some(TOKEN), &[][..]), (None, &["--token-file", "token"])] {
        let serving = Serving::start(&scratch, variable, &[&["--ikg", "town.csv"], flags].concat());
        let mut client = Client::to(serving.address);
        assert_eq!(client.get("/v1/models").status, 401);
        client
            .send("GET /v1/models", &format!("{JSON}Authorization: Bearer {TOKEN}\r\n"), "")
            .json();
        assert!(!log(&scratch).contains(TOKEN));
    }
}

#[test]
fn it_refuses_to_start_unguarded_or_with_nothing_to_serve() {
    let scratch = scratch();
    let run = |environment: &[_], flags: &str| {
        let line = format!("serve --device cpu {flags}");
        scratch.kgdial_with(environment, &Vec::from_iter(line.split_whitespace()))
    };
    run(&[], "--ikg town.csv --listen 0.0.0.0:0").assert_error("needs a token");
    run(&[("KGDIAL_TOKEN", "")], "--demo").assert_error("KGDIAL_TOKEN: a token needs");
    run(&[("KGDIAL_TOKEN", TOKEN)], "--demo --no-auth").assert_error("KGDIAL_TOKEN is set");
    run(&[], "--walker absent --listen 127.0.0.1:0").assert_error("absent");
    run(&[], "--demo --precision bf16").assert_error("cannot compute in bf16");
    run(&[], "--demo --timeout nan").assert_error("--timeout");
    for flags in ["", "--demo --ikg town.csv", "--walker model --rho 0.1"] {
        let outcome = run(&[], flags);
        assert!(outcome.code == Some(2) && outcome.stderr.contains("--ikg"), "{}", outcome.stderr);
    }
}

#[test]
fn the_demo_serves_both_systems() {
    let scratch = Scratch::new();
    let serving = Serving::start(&scratch, None, &["--demo"]);
    let mut client = Client::to(serving.address);
    let example = &client.get("/v1/models").json()["walker"]["examples"][0];
    let reply = client.post(ASK, &json!({"text": example})).json();
    assert_eq!(reply["answers"][0]["entity"], "Mary Shelley");
    let turn = json!({"inform": {"cuisine": "thai", "good for": "views"}});
    let tracked = client.post(TRACK, &json!({"turn": turn})).json();
    assert_eq!(tracked["entities"][0]["name"], "Orchid Room");
}
