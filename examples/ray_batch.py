"""Batch inference on Ray Data: answers JSON Lines of {"text", "history", "entities"}.

    pip install . "ray[data]"
    python examples/ray_batch.py model.safetensors queries.jsonl replies/ --workers 8

It joins the cluster that RAY_ADDRESS names, or else starts one on this machine. Workers need the
package but not the model file, since a pickled Walker holds its content. On a cluster, the queries
and replies must lie where every worker can reach them. Replies come in no fixed order, each with
its query, and a bad query gets an error in place of answers.
"""

import argparse
import json
import os
import pickle
import platform
from dataclasses import asdict
from typing import Any

import kgdial
import ray


class Answerer:
    """One worker, which loads the model once."""

    def __init__(self, model: "ray.ObjectRef[bytes]", top: int) -> None:
        self.walker: kgdial.Walker = pickle.loads(ray.get(model))
        self.top = top
        self.name = f"{platform.node()}:{os.getpid()}"

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        lines = list(batch["text"])
        replies = self.walker.ask_all(
            map(parse, lines), top=self.top, return_exceptions=True
        )
        return {
            "query": lines,
            "worker": [self.name] * len(lines),
            "reply": [
                json.dumps(
                    {"error": str(it)} if isinstance(it, kgdial.Error) else asdict(it)
                )
                for it in replies
            ],
        }


def parse(line: str) -> Any:
    """A line that is not JSON becomes None, which the Walker refuses like any other bad query."""
    try:
        return json.loads(line)
    except ValueError:
        return None


def main() -> None:
    parser = argparse.ArgumentParser(description="Answers many queries on Ray Data.")
    parser.add_argument("model")
    parser.add_argument("queries", help="a file of JSON Lines, or a folder of them")
    parser.add_argument("replies", help="the folder to write")
    parser.add_argument(
        "--workers", type=int, default=2, help="at most one for each core"
    )
    parser.add_argument("--top", type=int, default=5)
    arguments = parser.parse_args()

    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(include_dashboard=False)
    walker = kgdial.Walker.open(arguments.model, device="cpu", threads=1)
    # Ray would give a file of up to 128 MB to one worker.
    queries = ray.data.read_text(arguments.queries).repartition(
        target_num_rows_per_block=2048
    )
    replies = queries.map_batches(
        Answerer,
        fn_constructor_args=(ray.put(pickle.dumps(walker)), arguments.top),
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        batch_size=256,
        # With a worker on every core, a whole core each would leave none to read and write on.
        num_cpus=0.5,
    )
    replies.write_json(arguments.replies)


if __name__ == "__main__":
    main()
