"""`runexp inspect`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from runexp.cli.flags import ReadingFlags
from runexp.errors import count

SHOWN_CONFLICTS = 5
_FINDINGS = (
    *("format", "dialect", "compression", "encoding", "sheet", "scheme", "ends", "offsets"),
    "separator",
)


def inspect(
    path: Annotated[Path, typer.Argument(metavar="FILE|DIR")],
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the whole report as JSON.")
    ] = False,
    *,
    options: ReadingFlags,
) -> None:
    """Show what a file or a folder of splits holds, and what looks wrong."""
    from runexp.api.registry import installed
    from runexp.data import inspection
    from runexp.reporting.layout import printable

    report = inspection.inspect(path, installed().formats(), options)
    if as_json:
        print(json.dumps(report, ensure_ascii=False, indent=2))
        return
    files = report.get("splits", {"spans": report})
    problems = [f"  {problem}" for problem in _problems(report)]
    sections = [
        *(list(_summary(file)) for file in files.values()),
        _label_table(files),
        ["Worth a look:", *problems] if problems else ["Nothing looks wrong."],
    ]
    print("\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines))


def _summary(file: Mapping[str, Any]) -> Iterator[str]:
    yield file["path"]
    yield "  " + ", ".join(f"{key} {file[key]}" for key in _FINDINGS if file.get(key))
    kinds = {"unlabelled": "unlabelled", "unknown": "with unknown parts", "partial": "partial"}
    counts = ", ".join(f"{file[key]:,} {words}" for key, words in kinds.items() if file[key])
    relations = f" (of them {count(file['relations'], 'relation')})" if file["relations"] else ""
    yield (
        f"  {count(file['records'], 'record')}{counts and f' ({counts})'}, "
        f"{count(file['spans'], 'span')}{relations}, "
        f"{file['overlapping_spans']:,} overlapping ({'nested' if file['nested'] else 'flat'})"
    )
    for kind in ("text", "span"):
        if spread := file[f"{kind}_lengths"]:
            yield "  {} length: {min:,} to {max:,}, median {median:,}".format(kind, **spread)
    yield from (f"  note: {note}" for note in file["notes"] if note not in file["warnings"])


def _label_table(files: Mapping[str, Any]) -> list[str]:
    from runexp.reporting.layout import text_table

    counts = {name: file["labels"] for name, file in files.items() if file["labels"]}
    labels = sorted(
        {label for found in counts.values() for label in found}, key=lambda s: (s.lower(), s)
    )
    rows = [[label, *(f"{t.get(label, 0):,}" for t in counts.values())] for label in labels]
    numeric = [False, *[True] * len(counts)]
    return text_table([["label", *counts], *rows], numeric) if rows else []


def _problems(report: Mapping[str, Any]) -> Iterator[str]:
    for file in report.get("splits", {"": report}).values():
        yield from (f"{file['path']}: {warning}." for warning in file["warnings"])
    for group in report["labels_differing_in_case"]:
        yield f"Labels that differ only in case: {' and '.join(group)}. data.rename merges them."
    for split, labels in report.get("labels_absent_from_train", {}).items():
        yield f"Labels in {split} that are absent from train: {', '.join(labels)}."
    for file in report.get("splits", {"": report}).values():
        if file["repeated_ids"]:
            yield f"Records of {file['path']} that repeat an id: {file['repeated_ids']:,}."
    for pair in report.get("shared_texts", ()):
        first, second = pair["splits"]
        masked = pair["when_masked"] or 0
        more = f" ({masked:,} with digits and letters masked)" if masked > pair["records"] else ""
        yield f"Records of {second} whose text is also in {first}: {pair['records']:,}{more}."
    if conflicts := report["conflicting_texts"]:
        rest = " --json lists them all." if len(conflicts) > SHOWN_CONFLICTS else ""
        yield f"Identical texts that are labelled differently: {len(conflicts):,}.{rest}"
        yield from (f"  {' and '.join(item['places'])}" for item in conflicts[:SHOWN_CONFLICTS])
