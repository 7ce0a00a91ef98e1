"""The same turns through each of the five interfaces, each on one CPU thread.

turns.rs and turns.c read a line of tab-separated fields for each turn, and answer with one:

    ask    TEXT HISTORY...                      ENTITY SCORE PATH ... SECONDS
    begin  inform|deny ATTRIBUTE VALUE ...      NAME LOG_ODDS MATCHES ... SECONDS
    track  the same, on the state so far
"""

import http.client
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import kgdial

ROOT = Path(__file__).parents[2]
CPU = "--device=cpu", "--threads=1"
TOP = 5


class Act(NamedTuple):
    kind: str
    attribute: str
    value: str


class Found(NamedTuple):
    name: str
    score: float
    reasons: str
    """The path's names, or the constraints that it meets."""


class Outcome(NamedTuple):
    seconds: float
    found: list[Found]


class FrontEnd(Protocol):
    def ask(self, text: str, history: Sequence[str]) -> Outcome: ...
    def track(self, acts: Sequence[Act], begins: bool) -> Outcome: ...


def as_turn(acts: Sequence[Act]) -> Any:
    turn: dict[str, dict[str, list[str]]] = {}
    for kind, attribute, value in acts:
        turn.setdefault(kind, {}).setdefault(attribute, []).append(value)
    return turn


def outcome(seconds: float, result: Any) -> Outcome:
    """From a Walker's or an IKG's JSON."""
    found = [
        Found(
            it["entity"],
            it["score"],
            "|".join(name for step in it["path"] for name in step),
        )
        for it in result.get("answers", [])
    ] + [
        Found(it["name"], it["log_odds"], "|".join(it["matches"]))
        for it in result.get("entities", [])
    ]
    return Outcome(seconds, found)


class Child:
    """A process that is spoken to in lines."""

    def __init__(self, *command: object) -> None:
        arguments, pipe = list(map(str, command)), subprocess.PIPE
        self.process = subprocess.Popen(
            arguments, stdin=pipe, stdout=pipe, encoding="utf-8"
        )

    def read(self) -> str:
        assert self.process.stdout
        line: str = self.process.stdout.readline()
        if not line:
            raise RuntimeError(f"{self.process.args!r} has ended")
        return line

    def exchange(self, line: str) -> str:
        print(line, file=self.process.stdin, flush=True)
        return self.read()

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()


@dataclass
class Linked:
    """turns.rs or turns.c, which time their own calls."""

    child: Child

    def ask(self, text: str, history: Sequence[str]) -> Outcome:
        return self.turn("ask", text, *history)

    def track(self, acts: Sequence[Act], begins: bool) -> Outcome:
        return self.turn(
            "begin" if begins else "track", *(field for act in acts for field in act)
        )

    def turn(self, *fields: str) -> Outcome:
        *results, seconds = self.child.exchange("\t".join(fields)).split("\t")
        rows = zip(results[::3], results[1::3], results[2::3], strict=True)
        return Outcome(
            float(seconds),
            [Found(name, float(score), why) for name, score, why in rows],
        )


class Python:
    def __init__(self, model: Path, table: Path) -> None:
        self.walker = kgdial.Walker.open(model, device="cpu", threads=1)
        self.ikg = kgdial.Ikg.open(table, device="cpu", threads=1)
        self.walker.warm_up(top=TOP)
        self.ikg.warm_up(top=TOP)
        self.state: kgdial.State | None = None

    def ask(self, text: str, history: Sequence[str]) -> Outcome:
        started = time.perf_counter()
        reply = self.walker.ask(text, history=history, top=TOP)
        return outcome(time.perf_counter() - started, asdict(reply))

    def track(self, acts: Sequence[Act], begins: bool) -> Outcome:
        turn, started = as_turn(acts), time.perf_counter()
        self.state = self.ikg.track(turn, None if begins else self.state)
        ranking = self.ikg.rank(self.state, top=TOP)
        return outcome(time.perf_counter() - started, asdict(ranking))


@dataclass
class Http:
    """Round trips on one kept connection, with this client's own time."""

    connection: http.client.HTTPConnection
    state: object = None

    def ask(self, text: str, history: Sequence[str]) -> Outcome:
        return outcome(*self.post("walker/ask", text=text, history=history))

    def track(self, acts: Sequence[Act], begins: bool) -> Outcome:
        state = None if begins else self.state
        seconds, tracked = self.post("ikg/track", state=state, turn=as_turn(acts))
        self.state = tracked["state"]
        return outcome(seconds, tracked)

    def post(self, route: str, **fields: object) -> tuple[float, Any]:
        body, started = json.dumps(fields | {"top": TOP}).encode(), time.perf_counter()
        self.connection.request(
            "POST", f"/v1/{route}", body, {"Content-Type": "application/json"}
        )
        response = self.connection.getresponse()
        content, seconds = response.read(), time.perf_counter() - started
        if response.status != 200:
            raise RuntimeError(content)
        return seconds, json.loads(content)


@dataclass
class Command:
    """The Walker through the pipes of `ask --input -`, and the IKG by a process for each turn."""

    asker: Child
    query: list[str | Path]
    state: Path

    def ask(self, text: str, history: Sequence[str]) -> Outcome:
        line, started = (
            json.dumps({"text": text, "history": history}),
            time.perf_counter(),
        )
        reply = self.asker.exchange(line)
        return outcome(time.perf_counter() - started, json.loads(reply))

    def track(self, acts: Sequence[Act], begins: bool) -> Outcome:
        if begins:
            self.state.unlink(missing_ok=True)
        flags = {"inform": "--want", "deny": "--not"}
        said = [f"{flags[kind]}={attribute}={value}" for kind, attribute, value in acts]
        started = time.perf_counter()
        ranking = subprocess.check_output([*self.query, "--state", self.state, *said])
        return outcome(time.perf_counter() - started, json.loads(ranking))


@contextmanager
def start_all(build: Path, model: Path, table: Path) -> Iterator[dict[str, FrontEnd]]:
    """`build` is the folder that bindings/stage.sh filled."""
    with ExitStack() as stack:

        def child(*command: object) -> Child:
            return stack.enter_context(closing(Child(*command)))

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        source = (
            "-std=c99",
            "-O2",
            "-Wall",
            "-Wextra",
            "-Werror",
            Path(__file__).parent / "turns.c",
        )
        library = (
            f"-I{ROOT / 'include'}",
            f"-L{build}",
            f"-Wl,-rpath,{build}",
            "-lkgdial",
        )
        subprocess.check_call(["cc", *source, *library, "-o", folder / "turns"])

        program, shown = build / "kgdial", (f"--top={TOP}", "--json", *CPU)
        served = (
            "--walker",
            model,
            "--ikg",
            table,
            "--listen=127.0.0.1:0",
            "--client-timeout=600",
        )
        address = json.loads(child(program, "serve", *served, "--json", *CPU).read())[
            "address"
        ]
        yield {
            "Rust": Linked(child(build / "examples/turns", model, table, TOP)),
            "C": Linked(child(folder / "turns", model, table, TOP)),
            "Python": Python(model, table),
            "HTTP": Http(
                stack.enter_context(closing(http.client.HTTPConnection(address)))
            ),
            "Command": Command(
                child(program, "walker", "ask", model, "--input=-", *shown),
                [program, "ikg", "query", "--graph", table, *shown],
                folder / "state.json",
            ),
        }
