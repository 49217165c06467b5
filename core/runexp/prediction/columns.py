"""Predictions as the columns of a table, for files and DataFrames alike."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from runexp.errors import InputError, count, suggest
from runexp.io.mentions import join_cell
from runexp.io.tables import CLASS, Columns, Row, unused_names
from runexp.records import Example, Span

if TYPE_CHECKING:
    import pandas as pd

    from runexp.models.predictor import Model

log = logging.getLogger("runexp")

Finds = Literal["entities", "relations", "classes"]
_DTYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}


def check_score(name: str, value: Any) -> None:
    is_number = hasattr(value, "__float__") and not isinstance(value, bool)
    if value is not None and not (is_number and 0 <= value <= 1):
        raise InputError(f"{name} is {value!r}. Give a score from 0 to 1, such as 0.8.")


def confidence(example: Example) -> float:
    """That of the model's least sure decision: to keep a span, or to leave a near-miss out."""
    kept = (1 if span.score is None else span.score for span in example.spans or ())
    return min([1, *kept, *(1 - (span.score or 0) for span in example.candidates)])


@dataclass(frozen=True)
class Layout:
    """Which columns a model's predictions take."""

    labels: Sequence[str]
    finds: Finds
    scores: bool = False
    # Rows whose confidence is below this are flagged.
    review: float | None = None
    long: bool = False

    def __post_init__(self) -> None:
        check_score("review", self.review)

    def columns(self, taken: Iterable[str], predicted: Iterable[Example]) -> Columns:
        wanted, kinds = zip(*self._heads(), strict=True)
        names = unused_names(wanted, taken, "_predicted")
        if moved := [new for old, new in zip(wanted, names, strict=True) if old != new]:
            log.info("As the plain names are taken, predictions are in: %s.", ", ".join(moved))
        return Columns(dict(zip(names, kinds, strict=True)), self._cells(predicted), self.long)

    @property
    def _groups(self) -> Sequence[str]:
        return [CLASS] if self.finds == "classes" else self.labels

    def _heads(self) -> Iterator[tuple[str, type]]:
        if self.long:
            yield from {"label": str, "mention": str, "start": int, "end": int}.items()
            yield "score", float
            if self.finds == "relations":
                yield from {"subject": str, "subject_start": float, "subject_end": float}.items()
        for name in () if self.long else self._groups:
            yield name, str
            yield from [(f"{name}_score", float)] * self.scores
        yield from [("review", bool)] * (self.review is not None)

    def _cells(self, predicted: Iterable[Example]) -> Iterator[list[Row]]:
        empty = 0
        for example in predicted:
            flag, spans = [], example.spans or ()
            if self.review is not None:
                is_doubtful = confidence(example) < self.review or not spans
                flag = [bool(is_doubtful and example.text.strip())]
            rows = map(self._of_span, spans) if self.long else [self._of_text(spans)]
            yield [[*row, *flag] for row in rows]
            empty += not spans
        if self.long and empty:
            log.info("Left out, for having no span: %s.", count(empty, "row"))

    def _of_span(self, span: Span) -> Row:
        cells = [span.label, span.text, span.start, span.end, span.score]
        if subject := span.subject:
            return [*cells, subject.text, subject.start, subject.end]
        return cells + [None] * 3 * (self.finds == "relations")

    def _of_text(self, spans: Sequence[Span]) -> Row:
        grouped: dict[str, list[Span]] = defaultdict(list)
        for span in spans:
            grouped[CLASS if self.finds == "classes" else span.label].append(span)
        cells: list[Any] = []
        for members in map(grouped.get, self._groups):
            cells.append(members and join_cell(list(map(self._shown, members))))
            if self.scores:
                cells.append(members and min(span.score or 0.0 for span in members))
        return cells

    def _shown(self, span: Span) -> str:
        if self.finds == "classes":
            return span.label
        return f"{span.subject.text} → {span.text}" if span.subject else str(span.text)


def predict_frame(
    model: "Model", frame: "pd.DataFrame", text_field: Any, layout: Layout, **asked: Any
) -> "pd.DataFrame":
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"predict_frame takes a pandas DataFrame, not a {type(frame).__name__}. Convert it, "
            "as with `to_frame()` or `to_pandas()`, or give the texts to `predict`."
        )
    column = _text_column(frame, text_field)
    examples = (Example(str(at), text) for at, text in enumerate(_texts(column)))
    columns = layout.columns(map(str, frame.columns), model.stream(examples, **asked))
    made = [(at, row) for at, rows in enumerate(columns.cells) for row in rows]
    result = frame.take([at for at, _ in made])
    added = {
        name: pd.Series([row[at] for _, row in made], dtype=_DTYPES[kind]).array
        for at, (name, kind) in enumerate(columns.types.items())
    }
    return pd.concat([result, pd.DataFrame(added, index=result.index)], axis=1)


def _text_column(frame: "pd.DataFrame", text_field: Any) -> "pd.Series[Any]":
    names = list(frame.columns)
    if text_field is None:
        text_field = names[0] if len(names) == 1 else "text"
    if names.count(text_field) != 1:
        cause = "several columns" if text_field in names else "no column"
        raise InputError(
            f"the frame has {cause} {text_field!r}. Name the column of the text as `text_field`. "
            f"{suggest(str(text_field), map(str, names))}"
        )
    return frame.iloc[:, names.index(text_field)]


def _texts(column: "pd.Series[Any]") -> Iterator[str]:
    for (key, value), is_missing in zip(column.items(), column.isna(), strict=True):
        if is_missing or isinstance(value, str):
            yield "" if is_missing else value
        elif isinstance(value, int | float):
            # pandas makes floats of whole numbers that stand beside a missing value.
            yield str(value).removesuffix(".0")
        else:
            raise InputError(
                f"row {key!r} of {column.name!r} holds a {type(value).__name__}, not a text. "
                "Convert the column to strings."
            )
