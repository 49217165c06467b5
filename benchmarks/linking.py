"""Linking's accuracy, speed and memory.

python benchmarks/linking.py concepts FOLDER TABLE [--split dev]
python benchmarks/linking.py addresses FILE TABLE
python benchmarks/linking.py large [--names 1000000]
"""

import argparse
import csv
import gc
import random
import resource
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from runexp.api.registry import installed
from runexp.io.files import read_examples
from runexp.linking.linker import Linker
from runexp.records import Example, Span

FORMS = ("Ltd", "Inc", "GmbH", "Holdings")


def read(*paths: Path) -> list[Example]:
    return [example for path in paths for example in read_examples(path, installed().formats())]


def read_rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def report(name: str, linker: Linker, gold: Sequence[Example], ids: set[str]) -> None:
    """Accuracy on the mentions whose id is in the table, precision, and calibration error."""
    linked = linker.stream(example.without_links() for example in gold)
    pairs = [
        p for a, b in zip(gold, linked, strict=True) for p in zip(a.spans, b.spans, strict=True)
    ]
    given = [(found.link_score, true.link == found.link) for true, found in pairs if found.link]
    right, listed = sum(ok for _, ok in given), sum(true.link in ids for true, _ in pairs)
    gaps: Counter[int] = Counter()
    for score, ok in given:
        gaps[min(int(10 * score), 9)] += score - ok
    error = sum(map(abs, gaps.values())) / len(given)
    precision = right / len(given)
    print(f"{name}: accuracy {right / listed:.1%}, precision {precision:.1%}, ECE {error:.3f}")


def concepts(folder: Path, table: Path, split: str, seeds: int) -> None:
    """The splits before `split` are the examples."""
    earlier = ["train", "dev", "test"][: ["train", "dev", "test"].index(split)]
    examples, gold = (
        read(*(folder / f"{s}.jsonl" for s in earlier)),
        read(folder / f"{split}.jsonl"),
    )
    rows = read_rows(table)
    ids = sorted({row["id"] for row in rows})
    report("The table alone", Linker(table), gold, set(ids))
    report("With examples", Linker(table, examples), gold, set(ids))
    for seed in range(seeds):
        kept = set(random.Random(seed).sample(ids, len(ids) * 4 // 5))
        smaller = [row for row in rows if row["id"] in kept]
        listed = [replace(e, spans=tuple(s for s in e.spans if s.link in kept)) for e in examples]
        for name, given, options in (
            ("all examples", examples, {}),
            ("the remaining ids' examples", listed, {}),
            ("those, and a least score of 0.8", listed, {"min_score": 0.8}),
            ("no examples", (), {}),
        ):
            linker = Linker(smaller, given, **options)
            report(f"A fifth removed (seed {seed}), {name}", linker, gold, kept)


def addresses(file: Path, table: Path) -> None:
    """Delete the province and the city, and count how they come back. Then time whole addresses."""
    gold, linker = read(file), Linker(table)
    outcomes: Counter[str] = Counter()
    whole = [e for e in gold if {"prov", "city", "district"} <= {span.label for span in e.spans}]
    for example, linked in zip(whole, linker.stream(map(without_top, whole)), strict=True):
        outcomes[outcome(example, linked)] += 1
    for name, number in outcomes.most_common():
        print(f"{name}: {number} of {len(whole)} ({number / len(whole):.1%})")
    start = time.process_time()
    linker = Linker(table)
    list(linker.stream([Example("0", "unlisted", (Span(0, 8, "city"),))]))
    print(f"Opening the cached index takes {time.process_time() - start:.2f} s.")
    for name in ("first", "second"):
        start = time.process_time()
        total = sum(1 for _ in linker.stream(gold))
        print(f"The {name} pass links {total / (time.process_time() - start):,.0f} texts a second.")


def without_top(example: Example) -> Example:
    """The text and its spans, without the province and the city."""
    text, spans = "", []
    for span in example.spans:
        if span.label not in ("prov", "city"):
            spans.append(Span(len(text), len(text) + span.end - span.start, span.label))
            text += example.text[span.start : span.end]
    return Example(example.id, text, tuple(spans))


def outcome(gold: Example, linked: Example) -> str:
    """An inferred name is the writer's if one starts with the other, but for its last character."""
    written = [(s.label, gold.text[s.start : s.end]) for s in gold.spans]
    found = [(i.label, i.link_name) for i in linked.inferred if i.label in ("prov", "city")]
    for label, name in found:
        mentions = (mention for own, mention in written if own == label)
        if not any(name.startswith(m[: max(2, len(m) - 1)]) for m in mentions):
            return f"wrong {label}"
    if len(found) == 2:
        return "both back"
    district = next(span for span in linked.spans if span.label == "district")
    is_tie = sum(c.link_score for c in district.link_candidates) > 0.8
    return f"no answer: the district is {'ambiguous' if is_tie else 'not in the table'}"


def large(size: int) -> None:
    """Index synthetic company names, and look some up with a letter missing."""
    generator = random.Random(0)
    syllables = [
        a + b + c for a in "bcdfghklmnprstvz" for b in "aeiou" for c in ("", "n", "r", "l")
    ]
    trades = ["".join(generator.choices(syllables, k=3)) for _ in range(300)]

    def names() -> Iterable[tuple[int, str]]:
        for number in range(size):
            stem = f"{''.join(generator.choices(syllables, k=3))} {generator.choice(trades)}"
            yield number, f"{stem} {generator.choice(trades)} {generator.choice(FORMS)}"

    with TemporaryDirectory() as folder:
        sample = []
        with (table := Path(folder, "table.csv")).open("w") as file:
            file.write("id,name\n")
            for number, name in names():
                file.write(f"{number},{name}\n")
                sample += [(str(number), name[:3] + name[4:])] * (number % (size // 200) == 0)
        for name in ("Indexing", "Opening it again"):
            linker, start = None, time.process_time()
            linker = Linker(table)
            print(f"{name} takes {time.process_time() - start:.1f} s.")
    start = time.process_time()
    linked = linker.stream(Example(n, text, (Span(0, len(text), "ORG"),)) for n, text in sample)
    right = sum(example.spans[0].link == example.id for example in linked)
    rate = len(sample) / (time.process_time() - start)
    print(f"{right} of {len(sample)} misspelt names are linked, at {rate:,.0f} a second.")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["concepts", "addresses", "large"])
    parser.add_argument("paths", nargs="*", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--names", type=int, default=1_000_000)
    arguments = parser.parse_args()
    # As the command does.
    gc.set_threshold(50_000)
    if arguments.task == "concepts":
        concepts(*arguments.paths, arguments.split, arguments.seeds)
    elif arguments.task == "addresses":
        addresses(*arguments.paths)
    else:
        large(arguments.names)


if __name__ == "__main__":
    main()
