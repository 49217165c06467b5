"""What each prompt costs a prompted model, beside a model that reads a text once.

python benchmarks/prompt_cost.py PROMPTED OTHER FILE
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import runexp
from runexp.api.registry import installed
from runexp.data.files import read_examples

TEXTS = 100
ROUNDS = 3


def milliseconds_a_text(folder: Path, texts: Sequence[str], schema: list[str] | None) -> float:
    model = runexp.load(folder, schema=schema)
    model.predict(texts[:8])
    seconds = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        model.predict(texts)
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds) / len(texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompted", type=Path)
    parser.add_argument("other", type=Path)
    parser.add_argument("file", type=Path, help="labelled; its labels are the prompts")
    options = parser.parse_args()
    try:
        examples = list(read_examples(options.file, installed().formats(), None))
        texts = [example.text for example in examples[:TEXTS]]
        labels = sorted({span.label for example in examples for span in example.spans or ()})
        for name, folder, schema in (
            ("1 prompt", options.prompted, labels[:1]),
            (f"{len(labels)} prompts", options.prompted, labels),
            ("no prompts", options.other, None),
        ):
            print(f"{name}: {milliseconds_a_text(folder, texts, schema):.1f} ms a text")
    except runexp.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
