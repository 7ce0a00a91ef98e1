"""Trains every Walker that docs/walker-results.md reports, and rewrites its tables and figure."""

import argparse
import csv
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import chart
from runner import Corpus, Json, Runner, domains

DOCS = Path(__file__).resolve().parents[2] / "docs"
CUTOFFS = ["1", "3", "5", "10", "25"]
SEEDS = [0, 1, 2]
SHARES = [0.02, 0.1, 0.3, 1.0]
TARGETS = ["books", "sports"]
# The same number of epochs on any part of the corpus.
EPOCHS = ["--epochs", "3"]
PAPER = ["--preset", "paper", *EPOCHS]
# By file name: the title, the inputs and the options.
MODELS = {
    "seq2seq": ("seq2seq", "E+S+D", ["--preset", "seq2seq", *EPOCHS]),
    "tri-lstm": ("Tri-LSTM", "E+S", ["--preset", "tri-lstm", *EPOCHS]),
    "ext-ed": ("Ext-ED", "E+S", ["--preset", "ext-ed", *EPOCHS]),
    "paper-e": ("Paper's Walker", "E", [*PAPER, "--inputs", "E"]),
    "paper-es": ("Paper's Walker", "E+S", [*PAPER, "--inputs", "E+S"]),
    "paper": ("Paper's Walker", "E+S+D", PAPER),
    "counting": ("Counting", "E", ["--preset", "counting"]),
    "default": ("Default Walker", "E+S+D", []),
}
# Model-written: the utterances, and the entity to start from.
EXAMPLES = [
    (["I just watched Inception.", "Who directed it?"], "Inception"),
    (["Could you recommend a book by Jane Austen?"], "Jane Austen"),
    (["I loved Toy Story. Is there anything like it?"], "Toy Story"),
    (
        ["Do you follow football?", "Yes! Which team does Lionel Messi play for?"],
        "Lionel Messi",
    ),
    (["When did The Hobbit come out?"], "The Hobbit"),
]


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(it.replace("|", r"\|") for it in row) + " |" for row in lines
    )


def percent(share: float) -> str:
    return f"{100 * share:.1f}"


def recalls(*evaluations: Json, kind: str = "target_recall") -> str:
    return " / ".join(percent(mean(it[kind][k] for it in evaluations)) for k in CUTOFFS)


def model(run: Runner, name: str, domain: str | None = None, seed: int = 0) -> Path:
    chosen = domains(domain) if domain else []
    options = [*MODELS[name][2], *chosen]
    return run.train(f"{name}-{domain or 'all'}-{seed}", *options, seed=seed)


def by_domain(run: Runner, name: str) -> dict[str, Json]:
    movies = model(run, name, "movies")
    results = {
        domain: run.evaluate(movies, domain) for domain in ["movies", "books", "music"]
    }
    return {"all": run.evaluate(model(run, name)), **results}


def domain_table(results: dict[str, dict[str, Json]], columns: dict[str, str]) -> str:
    header = [
        f"{title} ({results['paper'][it]['turns']:,} turns)"
        for it, title in columns.items()
    ]
    rows = [
        [*MODELS[name][:2], *(recalls(result[column]) for column in columns)]
        for name, result in results.items()
    ]
    return table(["Model", "Inputs", *header], rows)


def transfer(run: Runner, target: str, share: float) -> dict[str, float]:
    part, source = f"{target}={share}", model(run, "paper", "movies")
    options = {
        "adversarial": [*PAPER, "--adversarial", *domains("movies", part)],
        "fine-tuned": ["--from", str(source), *EPOCHS, *domains(part)],
        "target only": [*PAPER, *domains(part)],
        "counting, both domains": ["--preset", "counting", *domains("movies", part)],
    }
    recall = {}
    for method, flags in options.items():
        trained = run.train(f"{method[:4]}-{target}-{round(100 * share)}", *flags)
        recall[method] = float(run.evaluate(trained, target)["target_recall"]["5"])
    return recall


def seeds_table(given: list[Json]) -> str:
    settings = [
        (f"Given start, seed {seed}", [it])
        for seed, it in zip(SEEDS, given, strict=True)
    ]
    settings += [
        ("Given start, mean", given),
        ("Linked, mean", [it["linked"] for it in given]),
    ]
    header = [
        "Setting",
        "Target recall",
        "Path recall",
        "Relation accuracy",
        "Gold start found",
    ]
    rows = [
        [name, recalls(*runs), recalls(*runs, kind="path_recall")]
        + [
            percent(mean(it[key] for it in runs))
            for key in ["relation_accuracy", "start_recall"]
        ]
        for name, runs in settings
    ]
    return table(header, rows)


def examples_table(run: Runner) -> str:
    queries = [
        {"text": it[-1], "history": it[:-1], "entities": [start]}
        for it, start in EXAMPLES
    ]
    names = ["default", "paper", "seq2seq", "tri-lstm", "ext-ed", "counting"]
    answers = {name: run.best_answers(model(run, name), queries) for name in names}
    rows = []
    for place, (said, start) in enumerate(EXAMPLES):
        for name in names:
            answer = answers[name][place] or {"path": [], "entity": ""}
            dialog = (
                " // ".join(said).replace(start, f"**{start}**")
                if name == names[0]
                else ""
            )
            path = " → ".join(f"`{relation}`" for _, relation, _ in answer["path"])
            rows.append([dialog, MODELS[name][0], path, answer["entity"]])
    return table(["Dialog", "Model", "Path", "Entity"], rows)


def listening_table(run: Runner, folder: Path) -> str:
    with (folder / "direct.tsv").open(encoding="utf-8", newline="") as file:
        asked = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

    def accuracy(models: list[Path], given: bool) -> str:
        queries = [
            {"text": it["question"], "entities": [it["entity"]] * given} for it in asked
        ]
        right = [
            answer is not None
            and [step[:2] for step in answer["path"]]
            == [[it["entity"], it["relation"]]]
            for trained in models
            for it, answer in zip(
                asked, run.best_answers(trained, queries), strict=True
            )
        ]
        return percent(mean(right))

    graph = ["--graph", str(run.corpus.graph), "--embeddings", str(run.embeddings(0))]
    models = {
        "Default, mean of the seeds": [
            model(run, "default", seed=seed) for seed in SEEDS
        ],
        "Default, from the graph alone": [
            run.made("graph-only", "walker", "train", *graph)
        ],
        "Paper's Walker": [model(run, "paper")],
    }
    direct = f"{len(asked)} direct questions"
    rows = [
        [direct, name, accuracy(it, True), accuracy(it, False)]
        for name, it in models.items()
    ]

    files = {"graph": "triples.tsv", "train": "train.jsonl", "valid": "valid.jsonl"}
    data = [f"--{flag}={folder / f'pql2-{name}'}" for flag, name in files.items()]
    result = run.evaluate(
        run.made("pql2", "walker", "train", *data), test=folder / "pql2-test.jsonl"
    )
    shares = [percent(it["relation_accuracy"]) for it in [result, result["linked"]]]
    rows.append(
        [
            f"{result['turns']} two-hop questions",
            "Default, trained on their set",
            *shares,
        ]
    )
    return table(["Questions", "Model", "Given start", "Linked"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["graph", "dialogs"]:
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument(
        "--questions", type=Path, help="a folder with direct.tsv and pql2-*"
    )
    parser.add_argument("--kgdial", type=Path, default=Path("target/release/kgdial"))
    parser.add_argument("--work", type=Path, default=Path("target/walker-results"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    run = Runner(given.kgdial, given.work, Corpus(given.graph, given.dialogs))

    # Each stage ends before the next begins, so that no two jobs train the same model.
    with ThreadPoolExecutor(given.jobs) as pool:
        list(pool.map(run.embeddings, SEEDS))
        results = dict(
            zip(MODELS, pool.map(lambda it: by_domain(run, it), MODELS), strict=True)
        )
        seeds = list(
            pool.map(lambda it: run.evaluate(model(run, "default", seed=it)), SEEDS)
        )
        points = {
            (it, share): pool.submit(transfer, run, it, share)
            for it in TARGETS
            for share in SHARES
        }
        listening = (
            pool.submit(listening_table, run, given.questions)
            if given.questions
            else None
        )

    tables = {
        "seeds": seeds_table(seeds),
        "in-domain": domain_table(
            results, {"all": "All → all", "movies": "Movies → movies"}
        ),
        "cross-domain": domain_table(
            results, {"books": "Movies → books", "music": "Movies → music"}
        ),
        "examples": examples_table(run),
    }
    if listening:
        tables["listening"] = listening.result()
    page = (DOCS / "walker-results.md").read_text(encoding="utf-8")
    for name, text in tables.items():
        before, _, after = re.split(rf"<!-- /?{name} -->", page)
        page = f"{before}<!-- {name} -->\n{text}\n<!-- /{name} -->{after}"
    (DOCS / "walker-results.md").write_text(page, encoding="utf-8")

    methods = points[TARGETS[0], SHARES[0]].result()
    curves = {
        f"Movies → {target}": {
            method: [points[target, share].result()[method] for share in SHARES]
            for method in methods
        }
        for target in TARGETS
    }
    (DOCS / "walker-transfer.svg").write_text(
        chart.svg(SHARES, curves), encoding="utf-8"
    )


if __name__ == "__main__":
    main()
