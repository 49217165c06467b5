"""What each prompt costs a prompted model, beside a model that reads a text once.

python benchmarks/prompt_cost.py PROMPTED OTHER FILE
"""

import argparse
from functools import partial
from pathlib import Path

from timing import alternate

import runexp
from runexp.api.registry import installed
from runexp.io.files import read_examples

TEXTS = 100
ROUNDS = 3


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
        models = {
            "1 prompt": runexp.load(options.prompted, schema=labels[:1]),
            f"{len(labels)} prompts": runexp.load(options.prompted, schema=labels),
            "no prompts": runexp.load(options.other),
        }
        for model in models.values():
            model.predict(texts[:8])
        work = {name: (len(texts), partial(model.predict, texts)) for name, model in models.items()}
        for name, rate in alternate(ROUNDS, work).items():
            print(f"{name}: {1000 / rate:.1f} ms a text")
    except runexp.InputError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
