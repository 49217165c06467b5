"""`runexp.load` and `runexp.Model`: the user's view of a `Predictor`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runexp.api.registry import PluginFile, Registry
from runexp.errors import InputError, explain_missing_dependency, suggest
from runexp.models.base import Predictor, chunks
from runexp.models.calibration import at_threshold, check_threshold
from runexp.models.finding import find_model
from runexp.models.loading import open_model
from runexp.prediction.columns import OutputColumns
from runexp.prediction.frames import add_columns, read_frame
from runexp.records import Example, Examples
from runexp.text.schemas import parse_schema

if TYPE_CHECKING:
    import pandas as pd

    from runexp.linking.linker import Linker

SHORTEST_WINDOW = 4
PRECISIONS = ("fp32", "bf16", "fp16")


class Model:
    """A trained extractor or classifier of any kind, as `runexp.load` returns it."""

    # It links the spans that reach the threshold, if `load` was given a table.
    linker: "Linker | None" = None

    def __init__(
        self,
        predictor: Predictor,
        path: Path | None = None,
        plugin_files: Sequence[PluginFile] = (),
        **overrides: Any,
    ) -> None:
        self.predictor, self.labels = predictor, predictor.labels
        self.path, self.plugin_files = path, plugin_files
        # The arguments of `load` that change predictions, and that the folder does not record.
        self.overrides = {name: value for name, value in overrides.items() if value is not None}

    def predict(
        self, texts: Iterable[str], *, schema: Any = None, threshold: float | None = None
    ) -> list[Example]:
        """Return an example for each text, in order. Its spans have a `score` and a `text`.

        A model that reads prompts takes a `schema` instead of its trained labels: a list of names,
        or for relations a dict such as {"person": ["birthplace"]}. `threshold` keeps the spans
        that score at least that much, instead of those that the model would choose.
        """
        if isinstance(texts, str):
            raise InputError("predict takes a list of texts. For one text, pass [text].")
        if isinstance(texts, Mapping) or hasattr(texts, "columns"):
            raise InputError(
                f"predict takes a list of texts, and would read only the keys of a "
                f"{type(texts).__name__}. Pass one column or its values, or use `predict_frame`."
            )
        examples = (_example(index, text) for index, text in enumerate(texts))
        predicted = self.stream(examples, schema=schema, threshold=threshold)
        # A generator of texts may run any code of the caller's.
        with self.predictor.pausing_collector() if isinstance(texts, list) else nullcontext():
            return Examples(predicted)

    def predict_frame(
        self,
        frame: "pd.DataFrame",
        text_field: Any = None,
        *,
        long: bool = False,
        scores: bool = False,
        review: float | None = None,
        schema: Any = None,
        threshold: float | None = None,
    ) -> "pd.DataFrame":
        """A new frame with the same rows, columns and index, and a column for each label.

        Several mentions are joined by " | ". `scores` adds each label's lowest score. `review`
        adds a column that flags the rows with no span, or with a confidence below that value.
        `long` gives a row for each span instead. Clashing names end in "_predicted".
        """
        predictor = self._with_schema(schema)
        kind, is_remote = predictor.output_kind, predictor.is_remote
        columns = OutputColumns(
            predictor.labels, kind, scores, review, long, unknown=is_remote, linker=self.linker
        )
        predicted = self._stream(predictor, read_frame(frame, text_field), threshold)
        return add_columns(frame, columns, predicted)

    def stream(
        self, examples: Iterable[Example], *, schema: Any = None, threshold: float | None = None
    ) -> Iterator[Example]:
        """Yield each example with its spans replaced by predicted ones, in bounded memory."""
        return self._stream(self._with_schema(schema), examples, threshold)

    def _with_schema(self, schema: Any) -> Predictor:
        if schema is None:
            return self.predictor
        return self.predictor.with_schema(parse_schema(schema))

    def _stream(
        self, predictor: Predictor, examples: Iterable[Example], threshold: float | None
    ) -> Iterator[Example]:
        check_threshold(threshold, self.predictor.score_floor)
        threshold = self.overrides.get("threshold") if threshold is None else threshold
        parts = chunks(predictor.stream(examples), lambda example: len(example.text))
        predicted: Iterator[Example] = chain.from_iterable(map(predictor.cap_unfamiliar, parts))
        if threshold is not None:
            predicted = (at_threshold(e, threshold, predictor.nested) for e in predicted)
        return self.linker.stream(predicted) if self.linker else predicted

    def __reduce__(self) -> tuple[Any, ...]:
        # Local plugin files must be imported before any of their classes is unpickled.
        return _unpickle, (self.plugin_files,), vars(self)


def _unpickle(plugin_files: Sequence[PluginFile]) -> Model:
    for file in plugin_files:
        file.load()
    return Model.__new__(Model)


def _example(index: int, text: str) -> Example:
    if not isinstance(text, str):
        raise InputError(f"texts[{index}] is {text!r}, not a string. Remove or replace it.")
    return Example(str(index), text)


@explain_missing_dependency()
def load(
    model: str | Path,
    *,
    device: str | None = None,
    plugins: Iterable[str | Path] = (),
    schema: Any = None,
    max_length: int | None = None,
    threshold: float | None = None,
    precision: str = "fp32",
    link: Any = None,
    examples: Any = None,
) -> Model:
    """Open a step's folder, an export or a Hugging Face token classifier, local or on the hub.

    `device` is a torch device. A torch model takes any GPU by default, and an export the CPU.
    `plugins` names the local .py files whose plugins the model uses: code is never run just
    because a model asks for it. `schema` and `threshold` are as for `Model.predict`, and apply to
    every call. `max_length` overrides the maximum number of tokens in a window.
    A `precision` of "bf16" or "fp16" makes a torch model faster on hardware that supports it.
    With `link`, a table or a `runexp.Linker`, predicted spans are linked to the table's rows.
    `examples` are linked records for it to learn from.

    A pickle of the model includes its weights, so it works on a machine without the folder.
    """
    check_threshold(threshold)
    if precision not in PRECISIONS:
        raise InputError(f"the precision is {precision!r}. {suggest(str(precision), PRECISIONS)}")
    if max_length is not None and (type(max_length) is not int or max_length < SHORTEST_WINDOW):
        raise InputError(f"max_length is {max_length!r}. Give {SHORTEST_WINDOW} tokens or more.")
    parsed = None if schema is None else parse_schema(schema)
    registry = Registry(map(Path, plugins))
    folder = find_model(model, registry)
    predictor = open_model(folder, registry, device, max_length, precision)
    predictor = predictor if parsed is None else predictor.with_schema(parsed)
    check_threshold(threshold, predictor.score_floor)
    overrides = {"threshold": threshold, "schema": schema, "max_length": max_length}
    loaded = Model(predictor, folder.resolve(), registry.files, **overrides)
    if link is not None:
        # Imported here, so that a model with no table does not wait for the search libraries.
        from runexp.linking.linker import as_linker

        if predictor.output_kind == "classes":
            raise InputError("a classifier finds no spans to link. Leave the link table out.")
        loaded.linker = as_linker(link, examples)
        loaded.linker.check_labels(predictor.labels, "the model")
    elif examples is not None:
        raise InputError("`examples` are for linking. Give the table too, as `link`.")
    return loaded
