"""Choosing a device from C and Python, with the CUDA emulator reporting itself as hardware."""

import os
import sys
from pathlib import Path

import pytest
from support import BUILD, RESTAURANTS, ROOT, run


@pytest.fixture(autouse=True)
def use_emulator(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    if "CUDA emulator" not in run(BUILD / "kgdial", "devices", "--device=cpu"):
        pytest.skip("the CUDA emulator is not on the library path")
    monkeypatch.setenv("KGDIAL_EMULATOR_FAULT", "none")
    monkeypatch.setenv("KGDIAL_CACHE_DIR", os.fspath(tmp_path))
    # No wgpu adapter, so that the CPU follows CUDA on any machine.
    monkeypatch.setenv("WGPU_BACKEND", "noop")


def test_c_reports_the_choice_of_auto(
    monkeypatch: pytest.MonkeyPatch, tmp_path: Path
) -> None:
    program = tmp_path / "auto_device"
    source = ROOT / "bindings/tests/auto_device.c"
    libraries = f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lkgdial"
    run("cc", f"-I{ROOT / 'include'}", source, *libraries, "-o", program)

    parent, child = run(program).splitlines()
    assert parent == "cuda:0|it is the first hardware GPU that works|"
    assert child.startswith(
        "cpu|no hardware GPU works|cannot use cuda:0: this process was forked"
    )

    monkeypatch.setenv("KGDIAL_EMULATOR_FAULT", "wrong")
    assert run(program).startswith(
        "cpu|no hardware GPU works|cannot use cuda:0: it fails the check"
    )


def test_a_forked_python_child_gets_an_error_or_the_cpu() -> None:
    script = """
import os, sys, kgdial

def print_best(open_ikg):
    try:
        ikg = open_ikg()
        print(ikg.rank(ikg.track({"inform": {"cuisine": "thai", "price": "cheap"}})).entities[0].name, flush=True)
    except kgdial.DeviceError as error:
        print(str(error).split(" after ")[0], flush=True)

inherited = kgdial.Ikg.open(sys.argv[1])
print_best(lambda: inherited)
if os.fork() == 0:
    print_best(lambda: inherited)
    del inherited
    print_best(lambda: kgdial.Ikg.open(sys.argv[1], device="cuda"))
    print_best(lambda: kgdial.Ikg.open(sys.argv[1]))
else:
    assert os.wait()[1] == 0
    print_best(lambda: inherited)
"""
    assert run(sys.executable, "-c", script, RESTAURANTS).splitlines() == [
        "Lotus Leaf",
        "this process was forked",
        "cannot use cuda:0: this process was forked",
        "Lotus Leaf",
        "Lotus Leaf",
    ]
