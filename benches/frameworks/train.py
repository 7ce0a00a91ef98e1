"""Trains a kgdial model further in PyTorch, and saves it for kgdial to serve."""

import argparse
import os
from pathlib import Path

import numpy as np
from harness.setup import Setup
from twins import transe, worker
from twins.files import File
from twins.walker import training
from twins.walker.model import Style
from twins.walker.source import Source


def train_walker(options: argparse.Namespace, setup: Setup) -> None:
    style = Style(1 if setup.on_cuda else 2, "SDDMM")
    trainer = training.Trainer(Source(options.model, options.export), style, setup)
    trainer.check()
    rng, count, size = np.random.default_rng(0), len(trainer.turns), options.batch_size
    for epoch in range(1, options.epochs + 1):
        firsts = rng.permutation(range(0, count, size))
        lessons = (trainer.lesson(it, min(it + size, count)) for it in firsts)
        loss = sum(float(trainer.step(it).sum()) for it in lessons) / count
        print(f"epoch {epoch}: loss {loss:.4f}")
    trainer.save(options.out)


def train_transe(options: argparse.Namespace, setup: Setup) -> None:
    trainer, rng = transe.Trainer(File(options.model), setup), np.random.default_rng(0)
    for epoch in range(1, options.epochs + 1):
        losses = [float(trainer.step(it).mean()) for it in trainer.epoch(rng)]
        print(f"epoch {epoch}: loss {np.mean(losses):.4f}")
    trainer.save(options.out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = parser.add_subparsers(required=True)
    walker = kinds.add_parser("walker", help="a model from `kgdial walker train`")
    embed = kinds.add_parser("transe", help="a model from `kgdial embed train`")
    for kind, train in [(walker, train_walker), (embed, train_transe)]:
        kind.set_defaults(train=train)
        kind.add_argument("model", type=Path)
        kind.add_argument("--out", type=Path, required=True)
        kind.add_argument("--epochs", type=int, default=1)
        kind.add_argument("--device", default="cpu")
        kind.add_argument("--threads", type=int, default=os.cpu_count())
    walker.add_argument(
        "--export", type=Path, required=True, help="from `kgdial bench export --model`"
    )
    walker.add_argument("--batch-size", type=int, default=10)
    options = parser.parse_args()
    setup = Setup(
        options.model.parent, options.device, options.threads, share_sentences=True
    )
    worker.configure(setup)
    options.train(options, setup)


if __name__ == "__main__":
    main()
