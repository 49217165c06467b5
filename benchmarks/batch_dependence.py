"""How many texts get other spans from a model when they are predicted alone, and not in a batch.

python benchmarks/batch_dependence.py MODEL FILE
"""

import argparse
from pathlib import Path

import runexp
from runexp.api.registry import installed
from runexp.io.files import read_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("file", type=Path)
    options = parser.parse_args()
    try:
        model = runexp.load(options.model)
        texts = [e.text for e in read_examples(options.file, installed().formats(), None)]
    except runexp.InputError as error:
        parser.error(str(error))
    differing = 0
    for together in model.predict(texts):
        [alone] = model.predict([together.text])
        first, second = ([span.key for span in own.spans or ()] for own in (together, alone))
        differing += first != second
    print(f"{differing:,} of {len(texts):,} texts get other spans alone than in a batch")


if __name__ == "__main__":
    main()
