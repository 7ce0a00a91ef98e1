"""The C interface, under AddressSanitizer and UndefinedBehaviorSanitizer."""

from pathlib import Path

import kgdial
from support import BUILD, RESTAURANTS, ROOT, run

STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT / 'include'}"


def sanitized(source: str, program: Path, *libraries: object) -> Path:
    checks = "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"
    run(
        "cc",
        "-std=c99",
        *STRICT,
        "-fanalyzer",
        *checks,
        ROOT / source,
        *libraries,
        "-o",
        program,
    )
    return program


def test_the_header_is_fresh() -> None:
    crate = ROOT / "bindings/c"
    generated = run(
        "cbindgen", "--config", crate / "cbindgen.toml", crate / "src/lib.rs"
    )
    assert generated == (ROOT / "include/kgdial.h").read_text(), (
        "docs/embedding.md has the command"
    )


def test_the_header_suits_cpp() -> None:
    assert (
        run(
            "c++",
            "-std=c++11",
            *STRICT,
            "-fsyntax-only",
            "-xc++",
            ROOT / "include/kgdial.h",
        )
        == ""
    )


def test_the_example_on_the_static_library(model: Path, tmp_path: Path) -> None:
    libraries = BUILD / "libkgdial.a", "-lm", "-ldl", "-lpthread", "-Wl,--gc-sections"
    output = run(
        sanitized("examples/dialog.c", tmp_path / "dialog", *libraries),
        model,
        RESTAURANTS,
    )
    assert output.splitlines()[1] == "  Vertigo -directed by-> Alfred Hitchcock"
    assert "turn 2: Lotus Leaf meets 3, misses 0\nturn 2: " in output


def test_the_contract_on_the_shared_library(model: Path, tmp_path: Path) -> None:
    libraries = f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lkgdial", "-lpthread"
    program = sanitized("bindings/tests/contract.c", tmp_path / "contract", *libraries)
    assert run(program, model, RESTAURANTS, kgdial.__version__) == "kept\n"
