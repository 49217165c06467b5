"""Token files in conlleval's layout, whose last two columns are gold and predicted tags."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from runexp.api.registry import installed
from runexp.data.completeness import labelled_rows, mark_unasked_labels
from runexp.errors import InputError
from runexp.io.files import read_examples, read_source
from runexp.io.options import ReadOptions
from runexp.io.source import Source
from runexp.logs import log, quiet
from runexp.records import Example, Unknown

GOLD, PREDICTED = -2, -1


def read_side(
    path: Path,
    side: int,
    options: ReadOptions | None,
    gold: Sequence[Example] = (),
    is_conlleval: bool = False,
) -> list[Example]:
    """Read a file. If it is in conlleval's layout, read only the column `side`: GOLD or PREDICTED.

    Two tag columns could also be levels of nested entities, but those seldom share spans. So the
    layout is conlleval's if half of the last column's spans match, or the other equals `gold`.
    """
    source, formats = Source(path, options), installed().formats()
    examples = list(read_source(source, formats))
    columns = source.findings.get("tag_columns", "").split(",")
    if is_conlleval and len(columns) < 2:
        raise InputError(
            f"{path}: a file that is scored alone needs a token, a gold tag and a predicted tag on "
            "each line, as for conlleval. Otherwise give two files: the gold, and the predictions."
        )
    if len(columns) > 1 and (is_conlleval or not source.options.tag_columns):
        one_column = (
            source.options.model_copy(update={"tag_columns": (int(c),)}) for c in columns[-2:]
        )
        with quiet():
            pair = [list(read_examples(path, formats, options)) for options in one_column]
        first, last = map(_spans, pair)
        if (
            is_conlleval
            or (gold and first == _spans(gold))
            or 2 * len(first & last) >= len(last) > 0
        ):
            role = "gold" if side == GOLD else "predicted"
            log.info("%s: column %s holds the %s tags.", path, columns[side], role)
            return pair[side]
    source.log_notes()
    return as_gold(examples, source) if side == GOLD else examples


def as_gold(examples: list[Example], source: Source) -> list[Example]:
    """Decide a file's blank rows as training does. An unlabelled row stays, wholly unknown."""
    numbered = labelled_rows([replace(e, id=str(at)) for at, e in enumerate(examples)], source)
    if "blank_rows" in source.findings:
        numbered = mark_unasked_labels(numbered, str(source.path), [source])
    kept = {int(example.id): example for example in numbered}
    return [
        replace(kept[at], id=e.id)
        if at in kept
        else replace(e, spans=(), unknown=(Unknown(0, len(e.text)),))
        for at, e in enumerate(examples)
    ]


def _spans(examples: Sequence[Example]) -> set[tuple[int, Hashable]]:
    return {(at, span.key) for at, example in enumerate(examples) for span in example.spans or ()}
