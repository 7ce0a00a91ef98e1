"""Threads, signals and pickles."""

import pickle
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kgdial import Ikg, Walker
from support import FILMS, RESTAURANTS, run


def test_threads_share_both_models(walker: Walker, ikg: Ikg) -> None:
    def turn(number: int) -> tuple[str, str]:
        film, price = [
            ("Jaws", "cheap"),
            ("Alien", "expensive"),
            ("Psycho", "moderate"),
        ][number % 3]
        ranking = ikg.rank(ikg.track({"inform": {"price": price}}))
        return walker.ask(f"Who directed {film}?").answers[0].entity, ranking.entities[
            0
        ].name

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(turn, range(60))) == [turn(0), turn(1), turn(2)] * 20


def test_other_threads_run_during_a_call(walker: Walker) -> None:
    go, ran = threading.Event(), threading.Event()

    def answer() -> None:
        go.wait()
        ran.set()

    thread = threading.Thread(target=answer)
    interval = sys.getswitchinterval()
    # From here on, the thread gets the GIL only if a call gives it up.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        assert any(
            walker.ask("Who directed Jaws?") and ran.is_set() for _ in range(20_000)
        )
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@pytest.mark.parametrize(
    "endless",
    [
        "kgdial.Walker.train(films, entity_size=8, embedding_epochs=1, epochs=100_000)",
        "kgdial.Walker.train(films, entity_size=2048, embedding_epochs=100_000)",
        "ikg.train([{'turns': [{'inform': thai}], 'goal': thai}], epochs=10**9)",
    ],
)
def test_ctrl_c_stops_training(endless: str) -> None:
    script = f"""
import kgdial, os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
films, ikg = {str(FILMS)!r}, kgdial.Ikg.open({str(RESTAURANTS)!r})
thai = {{"cuisine": "thai"}}
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {endless}
finally:
    print(ikg.rank(ikg.track({{"inform": thai}})).converged)
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stdout) == (-signal.SIGINT, "True\n"), done.stderr


def test_pickles_need_no_file(model: Path, tmp_path: Path) -> None:
    folder = tmp_path / "gone"
    folder.mkdir()
    (folder / "synonyms.csv").write_text("siamese,thai\n")
    walker = Walker.open(
        shutil.copy(model, folder), aliases={"the shark film": "Jaws"}, beam=3
    )
    ikg = Ikg.open(
        shutil.copy(RESTAURANTS, folder),
        synonyms=folder / "synonyms.csv",
        columns=["cuisine", "area"],
        entity_type="area=east",
        rho=0.2,
    )
    (tmp_path / "pickle").write_bytes(pickle.dumps((walker, ikg)))
    shutil.rmtree(folder)

    script = """
import pickle, sys
walker, ikg = pickle.load(open(sys.argv[1], "rb"))
print(walker.settings, walker.ask("Who directed the shark film?"))
print(ikg.rank(ikg.track({"inform": {"cuisine": "siamese"}})))
"""
    reply = walker.ask("Who directed the shark film?")
    ranking = ikg.rank(ikg.track({"inform": {"cuisine": "siamese"}}))
    assert reply.answers and len(ranking.entities) == 3
    expected = f"{walker.settings} {reply}\n{ranking}\n"
    assert run(sys.executable, "-c", script, tmp_path / "pickle") == expected
