"""runexp's speed beside the transformers Trainer and pipeline. docs/performance.md has the method.

python benchmarks/run.py --data DIR [--json]
"""

import argparse
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import torch
from ours import Run, encoder_flops, matrix_rate
from peers import Peer
from timing import alternate

import runexp
from runexp.api.registry import installed
from runexp.data.corpus import load_corpus
from runexp.data.settings import DataSettings
from runexp.training.world import World, join

BATCH = 32
PIPELINE_BATCHES = (1, 4, 8, 16, 32, 64)


def measure(options: argparse.Namespace, world: World, scratch: Path) -> dict[str, Any]:
    splits = load_corpus(DataSettings(corpus=options.data), installed().formats()).splits
    train, rounds = splits["train"], options.rounds
    peer = Peer(options.model, options.layers, train, scratch / "peer")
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
    runexp.export(scratch / "torch", scratch / "int8", int8=True)
    in_torch, in_int8 = runexp.load(scratch / "torch", device="cpu"), runexp.load(scratch / "int8")
    few = texts[: len(texts) // 4 + 1]
    sizes = alternate(
        1, {str(n): (len(few), lambda n=n: peer.predict(few, n)) for n in PIPELINE_BATCHES}
    )
    best = int(max(sizes, key=sizes.__getitem__))
    prediction = alternate(
        rounds,
        {
            "torch": (len(texts), lambda: in_torch.predict(texts)),
            "int8": (len(texts), lambda: in_int8.predict(texts)),
            "pipeline": (len(texts), lambda: peer.predict(texts, best)),
        },
    )

    deep = Run(options.model, options.deep_layers, "biaffine", train, BATCH, world)
    sample = train[:: max(1, len(train) // (BATCH * max(1, options.steps // 3)))]
    sample = sample[: max(BATCH, len(sample) // BATCH * BATCH)]
    deep.train(sample[:BATCH])
    arithmetic = alternate(
        rounds,
        {
            "encoder": (encoder_flops(deep, sample) / 1e9, lambda: deep.train(sample)),
            **matrix_rate(),
        },
    )
    machine = max(rate for name, rate in arithmetic.items() if name != "encoder")
    return {
        "ratios": {
            "training_vs_trainer": training["runexp"] / training["trainer"],
            "training_vs_grouped_trainer": training["runexp"] / training["trainer_grouped"],
            "training_share_of_matrix_rate": arithmetic["encoder"] / machine,
            "torch_vs_pipeline": prediction["torch"] / prediction["pipeline"],
            "int8_vs_pipeline": prediction["int8"] / prediction["pipeline"],
        },
        "training_examples_per_second": training,
        "prediction_texts_per_second": prediction,
        "gflops": arithmetic,
        "setup": {**world.describe(), "pipeline_batch_size": best, "torch": torch.__version__},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a corpus folder of Chinese addresses")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--model", default="google-bert/bert-base-chinese")
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--deep-layers", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=18, help="optimiser steps in each round")
    parser.add_argument("--texts", type=int, default=1000, help="texts to predict in each round")
    options = parser.parse_args()
    if torch.cuda.is_available():
        parser.error("this compares CPU speeds. Set CUDA_VISIBLE_DEVICES to nothing.")
    with (
        tempfile.TemporaryDirectory() as scratch,
        join(Path(scratch) / "ranks") as world,
        # The Trainer prints its own summary.
        redirect_stdout(sys.stderr),
    ):
        try:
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
