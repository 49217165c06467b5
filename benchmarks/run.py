"""runexp's speed beside the transformers Trainer and pipeline. docs/performance.md has the method.

python benchmarks/run.py --data DIR [--json]
python benchmarks/run.py --data DIR --fast MODEL    that model beside CRFsuite, spaCy and usaddress

On a GPU, all but the int8 sides run there, and it uses the first alone.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import fast
import torch
from ours import Run, encoder_flops, matrix_rate
from peers import Peer
from timing import alternate

import runexp
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.training.devices import choose_dtype
from runexp.training.world import World, join

BATCH = 32
PEER_BATCHES = (1, 4, 8, 16, 32, 64)


def best_batch(predict: Callable[[list[str], int], Any], texts: list[str]) -> int:
    rates = alternate(1, {str(n): (len(texts), partial(predict, texts, n)) for n in PEER_BATCHES})
    return int(max(rates, key=rates.__getitem__))


def measure(options: argparse.Namespace, world: World, scratch: Path) -> dict[str, Any]:
    splits = load_corpus(DataSettings(corpus=options.data), installed().formats()).splits
    train, rounds = splits["train"], options.rounds
    peer = Peer(options.model, options.layers, train, scratch / "peer", world.device)
    grouped = peer.grouped_sample(train, BATCH, options.steps)
    ours = Run(options.model, options.layers, "softmax", train, BATCH, world)
    training = alternate(
        rounds,
        {
            "runexp": (len(grouped), lambda: ours.train(grouped)),
            "trainer": (len(grouped), lambda: peer.train(grouped, BATCH, shuffle=True)),
            "trainer_grouped": (len(grouped), lambda: peer.train(grouped, BATCH, shuffle=False)),
        },
    )

    texts = [example.text for example in splits.get("dev", train)[: options.texts]]
    ours.save(scratch / "torch")
    # So briefly trained a model is unsure of most spans, and only its speed matters.
    runexp.export(scratch / "torch", scratch / "int8", int8=True, max_f1_loss=100)
    dtype = choose_dtype("mixed", world.device, ours.task.model)
    halves = {torch.bfloat16: ["bf16"], torch.float16: ["fp16"]}.get(dtype, [])
    models = {
        "torch": runexp.load(scratch / "torch"),
        "int8": runexp.load(scratch / "int8"),
        **{name: runexp.load(scratch / "torch", precision=name) for name in halves},
    }
    peers = {"pipeline": peer.predict, "quantised": peer.quantised()}
    best = {
        name: best_batch(predict, texts[: len(texts) // 4 + 1]) for name, predict in peers.items()
    }
    sides = {name: partial(model.predict, texts) for name, model in models.items()}
    sides |= {name: partial(predict, texts, best[name]) for name, predict in peers.items()}
    prediction = alternate(rounds, {name: (len(texts), work) for name, work in sides.items()})

    deep = Run(options.model, options.deep_layers, "biaffine", train, BATCH, world)
    sample = train[:: max(1, len(train) // (BATCH * max(1, options.steps // 3)))]
    sample = sample[: max(BATCH, len(sample) // BATCH * BATCH)]
    deep.train(sample[:BATCH])
    arithmetic = alternate(
        rounds,
        {
            "encoder": (encoder_flops(deep, sample) / 1e9, lambda: deep.train(sample)),
            **matrix_rate(world.device),
        },
    )
    half = {f"{n}_vs_pipeline": prediction[n] / prediction["pipeline"] for n in halves}
    machine = max(rate for name, rate in arithmetic.items() if name != "encoder")
    return {
        "ratios": {
            "training_vs_trainer": training["runexp"] / training["trainer"],
            "training_vs_grouped_trainer": training["runexp"] / training["trainer_grouped"],
            "training_share_of_matrix_rate": arithmetic["encoder"] / machine,
            "torch_vs_pipeline": prediction["torch"] / prediction["pipeline"],
            "int8_vs_pipeline": prediction["int8"] / prediction["pipeline"],
            "int8_vs_quantised": prediction["int8"] / prediction["quantised"],
            **half,
        },
        "training_examples_per_second": training,
        "prediction_texts_per_second": prediction,
        "gflops": arithmetic,
        "setup": {**world.describe(), "batch_sizes": best, "torch": torch.__version__},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a corpus folder")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="google-bert/bert-base-chinese")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--deep-layers", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=18, help="optimiser steps in each round")
    parser.add_argument("--texts", type=int, default=1000, help="texts to predict in each round")
    parser.add_argument("--fast", type=Path, metavar="MODEL", help="as `auto --fast` leaves it")
    options = parser.parse_args()
    # The Trainer would spread over them all.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    with (
        tempfile.TemporaryDirectory() as scratch,
        join(Path(scratch) / "ranks") as world,
        # The Trainer prints its own summary.
        redirect_stdout(sys.stderr),
    ):
        try:
            if options.fast:
                sizes = options.texts, options.rounds
                report = fast.measure(Path(options.data), options.fast, *sizes, Path(scratch))
            else:
                report = measure(options, world, Path(scratch))
        except runexp.InputError as error:
            parser.error(str(error))
    if options.json:
        print(json.dumps(report, indent=2))
        return
    for heading, figures in report.items():
        print(heading.replace("_", " "))
        for name, value in figures.items():
            print(f"    {name:32}{round(value, 2) if isinstance(value, float) else value}")


if __name__ == "__main__":
    main()
