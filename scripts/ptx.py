#!/usr/bin/env python3
"""Compiles kernels/*.cu to the PTX in kernels/ptx, which the library embeds.

With --check it writes nothing, and fails if the PTX is stale or if ptxas finds a spill.
It needs NVIDIA's compilers: run `. scripts/gpu-tools.sh` first.
"""

import argparse
import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "kernels"
CHECKED_ARCHITECTURES = ["sm_80", "sm_90"]


def load_nvrtc(nvidia: Path) -> ctypes.CDLL:
    folder = nvidia / "cuda_nvrtc" / "lib"
    # NVRTC looks for its built-ins by name, and finds them if they are loaded already.
    ctypes.CDLL(str(folder / "libnvrtc-builtins.so.12.0"))
    return ctypes.CDLL(str(folder / "libnvrtc.so.12"))


def strings(values: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(values))(*values)


def compile_to_ptx(nvrtc: ctypes.CDLL, source: Path) -> str:
    headers = sorted(KERNELS.glob("*.cuh"))
    program = ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        source.read_bytes(),
        source.name.encode(),
        len(headers),
        strings([header.read_bytes() for header in headers]),
        strings([header.name.encode() for header in headers]),
    )

    def fetch(part: str) -> str:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{part}Size"](program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{part}"](program, text)
        return text.value.decode()

    # The oldest cards that can run it. The driver compiles for the card that it finds.
    oldest = 80 if b"tensor_core.cuh" in source.read_bytes() else 70
    options = [
        b"--gpu-architecture=compute_%d" % oldest,
        b"--std=c++17",
        b"-default-device",
    ]
    status = nvrtc.nvrtcCompileProgram(program, len(options), strings(options))
    log = fetch("ProgramLog")
    if status != 0 or log:
        sys.exit(f"{source.name} does not compile cleanly:\n{log}")
    return compact(fetch("PTX"))


def compact(ptx: str) -> str:
    """Drops the comments and the indentation, which every binary would carry."""
    lines = (" ".join(re.sub("//.*", "", line).split()) for line in ptx.splitlines())
    return "".join(f"{line}\n" for line in lines if line)


def assembles_without_spills(nvidia: Path, ptx: Path, architecture: str) -> bool:
    ptxas = nvidia / "cu13" / "bin" / "ptxas"
    strict = ["--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"]
    command = [str(ptxas), f"-arch={architecture}", *strict, "-o", os.devnull, str(ptx)]
    return subprocess.run(command, check=False).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    if "KGDIAL_TOOLS" not in os.environ:
        sys.exit("run `. scripts/gpu-tools.sh` first")
    nvidia = Path(os.environ["KGDIAL_TOOLS"]) / "nvidia-wheels" / "nvidia"
    nvrtc = load_nvrtc(nvidia)

    faults = []
    for source in sorted(KERNELS.glob("*.cu")):
        target = KERNELS / "ptx" / f"{source.stem}.ptx"
        ptx = compile_to_ptx(nvrtc, source)
        fresh = target.exists() and target.read_text() == ptx
        if not check:
            if not fresh:
                target.write_text(ptx)
        elif not fresh:
            faults.append(f"{target.name} is stale; run scripts/ptx.py")
        else:
            faults += [
                f"{target.name} spills or fails to assemble for {architecture}"
                for architecture in CHECKED_ARCHITECTURES
                if not assembles_without_spills(nvidia, target, architecture)
            ]
    if faults:
        sys.exit("\n".join(faults))


if __name__ == "__main__":
    main()
