"""Builds, checks and times twins, in a process of their own."""

import gc
import time
import warnings
from collections.abc import Sequence
from functools import lru_cache
from importlib.metadata import version
from itertools import pairwise

import torch
from harness.setup import Setup

from . import kernels, mean_field, transe
from .job import Step, Variants, Work
from .walker import search, serving, training
from .walker.source import Source

TRIAL_SECONDS = 0.1


def configure(setup: Setup) -> None:
    warnings.filterwarnings("ignore", "Sparse")
    torch.set_num_threads(setup.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    # cuDNN's own default is TF32.
    torch.backends.cudnn.allow_tf32 = setup.precision != "f32"
    torch.backends.cuda.matmul.allow_tf32 = setup.precision != "f32"


def versions(_: Setup) -> dict[str, str]:
    found = {"PyTorch": str(torch.__version__)}
    for name in ("ONNX Runtime", "NumPy", "SciPy"):
        found[name] = version(name.lower().replace(" ", ""))
    return found


def source(setup: Setup, preset: str) -> Source:
    return Source(setup.data / f"{preset}.safetensors", setup.export(preset))


@lru_cache(1)
def _variants(setup: Setup, job: str) -> Variants:
    configure(setup)
    match job.split("-"):
        case ["train", preset, batch]:
            return training.variants(setup, source(setup, preset), int(batch))
        case ["turn", preset]:
            return serving.variants(setup, source(setup, preset))
        case ["eval", preset]:
            return search.variants(setup, source(setup, preset))
        case ["ikg", batch]:
            return mean_field.ranking_variants(setup, int(batch))
        case ["transe"]:
            return transe.variants(setup)
    if job not in kernels.FAMILIES:
        raise ValueError(f"{job} has no twin")
    return kernels.variants(setup, job)


def variant_names(setup: Setup, job: str) -> list[str]:
    return list(_variants(setup, job))


@lru_cache(1)
def _warm(setup: Setup, job: str, variant: str) -> Work:
    work = _variants(setup, job)[variant]()
    _laps(setup, work.steps, 0)
    return work


def _laps(setup: Setup, steps: Sequence[Step], seconds: float) -> list[float]:
    """Whole passes over the steps. A GPU is waited for once a pass, so the host can run ahead."""
    gc.disable()
    try:
        moments = [time.perf_counter()]
        while len(moments) == 1 or moments[-1] - moments[0] < seconds:
            for step in steps:
                step()
                moments.append(time.perf_counter())
            if setup.on_cuda:
                torch.cuda.synchronize()
                moments[-1] = time.perf_counter()
    finally:
        gc.enable()
    return [after - before for before, after in pairwise(moments)]


def trial(setup: Setup, job: str, variant: str) -> float:
    """A quick rate, on the same first part of the work for every variant."""
    gc.collect()
    work = _variants(setup, job)[variant]()
    steps = work.steps[: max(len(work.steps) // 4, 1)]
    _laps(setup, steps, TRIAL_SECONDS / 2)
    tries = [_laps(setup, steps, TRIAL_SECONDS) for _ in range(2)]
    return max(work.items * len(laps) / sum(laps) for laps in tries)


def measure(setup: Setup, job: str, variant: str, seconds: float) -> dict[str, float]:
    """As `kgdial bench` reports: items a second, and the seconds of a step."""
    work = _warm(setup, job, variant)
    laps = sorted(_laps(setup, work.steps, seconds))
    return {
        "rate": work.items * len(laps) / sum(laps),
        "p50": laps[(len(laps) - 1) // 2],
        "p99": laps[(99 * len(laps) - 1) // 100],
    }
