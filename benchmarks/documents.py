"""Measure redaction, the three kinds of document, and memory on a large folder.

    python benchmarks/documents.py --model results/auto/best meddocan/test

CORPUS is labelled documents that the model has not seen. The PDFs are made from the Word files by
LibreOffice, so `soffice` must be on the path.
"""

import argparse
import csv
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import docx

import runexp
from runexp import Example, Model
from runexp.api.registry import installed
from runexp.evaluation.scoring import score
from runexp.io.files import read_examples
from runexp.redaction.exposure import Labelled, measure, with_masks
from runexp.redaction.fitting import find_fit, predict_widely
from runexp.redaction.masks import Mask

PARTS = ("redaction", "formats", "memory")


def redaction(model: Model, gold: Sequence[Example]) -> None:
    fit = find_fit(model, None)
    print(f"The fitted threshold is {fit.threshold:g}. {fit.describe()}")
    pairs = list(zip(gold, predict_widely(model.predictor, gold), strict=True))
    plain = [
        Labelled([truth], [[Mask(s.start, s.end, s.label, 1, "") for s in found.spans or ()]])
        for truth, found in pairs
    ]
    print(f"F1 on the corpus: {100 * score(gold, [found for _, found in pairs]).f1:.2f}.")
    print(f"Masking the predicted spans left {measure(plain, 1).describe()}.")
    print(f"redact left {measure(with_masks(pairs), fit.threshold).describe()}.")


def formats(model: Model, gold: Sequence[Example], folder: Path) -> None:
    """Offsets differ between the kinds, so a span is right if its file, label and mention are."""
    for kind in ("txt", "docx"):
        (folder / kind).mkdir()
    for at, example in enumerate(gold):
        (folder / "txt" / f"{at}.txt").write_text(example.text, "utf-8", newline="")
        document = docx.Document()
        for line in example.text.splitlines():
            document.add_paragraph(line)
        document.save(str(folder / "docx" / f"{at}.docx"))
    convert = ["soffice", f"-env:UserInstallation={(folder / 'office').as_uri()}", "--headless"]
    convert += ["--convert-to", "pdf", "--outdir", str(folder / "pdf")]
    subprocess.run([*convert, *(folder / "docx").iterdir()], check=True, capture_output=True)
    wanted = Counter(
        (str(at), span.label, "".join(example.text[span.start : span.end].split()))
        for at, example in enumerate(gold)
        for span in example.spans or ()
    )
    for kind in ("txt", "docx", "pdf"):
        runexp.predict(model, folder / kind, output := folder / f"{kind}.csv", long=True)
        with output.open(encoding="utf-8-sig", newline="") as file:
            found = Counter(
                (Path(row["file"]).stem, row["label"], "".join(row["mention"].lstrip("'").split()))
                for row in csv.DictReader(file)
            )
        f1 = 200 * (found & wanted).total() / (found.total() + wanted.total())
        print(f"F1 on {len(gold)} documents as .{kind}: {f1:.2f}.")


def memory(gold: Sequence[Example], sizes: Sequence[int], folder: Path) -> None:
    """Peak memory of the commands, with a model of one pattern, whose own memory hides nothing."""
    labelled = [{"text": "In 2024", "spans": [{"start": 3, "end": 7, "label": "number"}]}]
    manifest = {"name": "memory", "models": {"rules": {"patterns": {"number": r"\d{4,}"}}}}
    runexp.run(manifest, data={"dev": labelled}, results=folder)
    for size in sizes:
        (files := folder / f"{size} files").mkdir()
        for at in range(size):
            (files / f"{at}.txt").write_text(gold[at % len(gold)].text[:1000], "utf-8")
        for command, output in (("predict", f"{size}.csv"), ("redact", f"{size} redacted")):
            line = [sys.executable, "-m", "runexp", command, folder / "memory" / "rules", files]
            print(f"{command} on {size:,} files: {peak([*line, '-o', folder / output]):.0f} MB.")


def peak(command: Sequence[object]) -> float:
    """In MB. A child starts with its parent's peak, so a small process starts the command."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", script, *map(str, command)]
    return int(subprocess.run(line, check=True, capture_output=True).stdout) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--model", help="Needed for all but the part on memory.")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--documents", type=int, default=50)
    parser.add_argument("--files", type=int, nargs="+", default=[1000, 10_000])
    arguments = parser.parse_args()
    if not arguments.model and set(arguments.parts) != {"memory"}:
        parser.error("give --model, or --parts memory")
    gold = list(read_examples(arguments.corpus, installed().formats()))
    with TemporaryDirectory() as folder:
        if arguments.model:
            model = runexp.load(arguments.model)
        if "redaction" in arguments.parts:
            redaction(model, gold)
        if "formats" in arguments.parts:
            formats(model, gold[: arguments.documents], Path(folder))
        if "memory" in arguments.parts:
            memory(gold, arguments.files, Path(folder))


if __name__ == "__main__":
    main()
