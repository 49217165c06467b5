"""`runexp.Linker`: links the spans of examples to the rows of a table."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any

from runexp.api.registry import installed
from runexp.errors import InputError
from runexp.io.files import read_examples
from runexp.io.json_text import show
from runexp.io.memory import Arguments
from runexp.io.options import ReadOptions, read_options
from runexp.linking.abbreviations import definitions, expand
from runexp.linking.calibration import fit_weights, make_ranker
from runexp.linking.catalogue import label_numbers, open_table
from runexp.linking.examples import ExampleReader
from runexp.linking.ranking import WEIGHTS, Lookup
from runexp.linking.resolver import MAX_CACHED, Resolution, Resolver
from runexp.linking.table import ColumnNames
from runexp.logs import show_notes
from runexp.models.base import chunks
from runexp.models.calibration import check_score
from runexp.records import Example, Span

# As for spans, the threshold that gives the best F1 is a little under a half.
MIN_SCORE = 0.4
# The results of texts with at most this many lookups are cached, as addresses often repeat.
MAX_CACHED_LOOKUPS = 8


class Linker:
    """Links spans to a table: a file, a DataFrame or a list of dicts, with `id` and `name`.

    An id may have several rows, one for each name. With `label`, a span is looked up among the rows
    of its label. With `parent`, a text's spans are resolved together. The `_column` arguments name
    other columns, or "none". `examples` are files or lists of records whose spans have a `link`.
    A mention whose best row scores under `min_score` gets no link. `table_options` has the keys of
    [data] that say how the table is read, such as `sheet`.
    """

    def __init__(
        self,
        table: Any,
        examples: Any = None,
        *,
        id_column: str | None = None,
        name_column: str | None = None,
        label_column: str | None = None,
        parent_column: str | None = None,
        min_score: float = MIN_SCORE,
        table_options: ReadOptions | Mapping[str, Any] | None = None,
    ) -> None:
        show_notes()
        check_score("min_score", min_score)
        columns = ColumnNames(id_column, name_column, label_column, parent_column)
        with Arguments() as arguments:
            path = arguments.file(table, "table")
            files = [] if examples is None else arguments.files(examples, "examples")
            self._table, names = open_table(path, columns, read_options(table_options))
            self._numbers = label_numbers(self._table)
            reader, formats = ExampleReader(self._table, names), installed().formats()
            texts = [
                text
                for file in files
                for text in reader.read(file, self._with_lookups(read_examples(file, formats)))
            ]
        # The files that an output must not replace.
        self.inputs = [path, *files]
        # The table's labels. If there are none, every span is looked up.
        self.labels = tuple(filter(None, dict.fromkeys(self._table.labels)))
        weights = fit_weights(self._table, names, texts) if texts else WEIGHTS
        ranker = make_ranker(self._table, names, texts)
        self._resolver = Resolver(self._table, ranker, weights, min_score)
        self.has_parents = self._resolver.has_parents
        self._resolved: dict[tuple[Lookup, ...], Resolution] = {}

    def covers(self, label: str) -> bool:
        """Whether spans with this label are looked up."""
        return "" in self._numbers or label.lower() in self._numbers

    def check_labels(self, labels: Collection[str], owner: str) -> None:
        """Refuse spans of which none would be looked up."""
        if labels and not any(map(self.covers, labels)):
            raise InputError(
                f"the table has the labels {show(list(self.labels))}, and {owner} has none of them "
                f"({', '.join(labels)}). Spell them alike, or look up every span with "
                "--label-column none."
            )

    def stream(self, examples: Iterable[Example]) -> Iterator[Example]:
        """Yield each example with its spans linked, in bounded memory."""
        for chunk in chunks(self._with_lookups(examples), lambda item: len(item[0].text)):
            found = {lookups: self._resolved.get(lookups) for *_, lookups in chunk}
            unseen = [lookups for lookups, resolution in found.items() if resolution is None]
            ranked = self._resolver.rank(chain.from_iterable(unseen))
            new = {lookups: self._resolver.resolve(lookups, ranked) for lookups in unseen}
            if len(self._resolved) > MAX_CACHED:
                self._resolved = {}
            self._resolved |= {k: v for k, v in new.items() if len(k) <= MAX_CACHED_LOOKUPS}
            for example, places, lookups in chunk:
                yield self._linked(example, places, found[lookups] or new[lookups])

    def _with_lookups(
        self, examples: Iterable[Example]
    ) -> Iterator[tuple[Example, list[int], tuple[Lookup, ...]]]:
        """Each example, the indices of the spans to look up in reading order, and their lookups."""
        defined: dict[str, str] = {}
        document, covers = None, cache(self.covers)
        for example in examples:
            # The sentences of a document share its abbreviations.
            if example.document is None or example.document != document:
                defined, document = {}, example.document
            defined.update(definitions(example))
            text, spans = example.text, example.spans or ()
            found = [
                (s.start, at, s) for at, s in enumerate(spans) if covers(s.label) and not s.subject
            ]
            found.sort()
            lookups: list[Lookup] = [(s.label, text[start : s.end], None) for start, _, s in found]
            if defined:
                shorts = {long: short for short, long in defined.items()}
                expanded = ((label, expand(mention, defined)) for label, mention, _ in lookups)
                lookups = [(label, mention, shorts.get(mention)) for label, mention in expanded]
            yield example, [at for _, at, _ in found], tuple(lookups)

    def _linked(self, example: Example, places: Sequence[int], resolution: Resolution) -> Example:
        if example.spans is None:
            return example
        spans = list(example.spans)
        for at, (link, details) in zip(places, resolution.links, strict=True):
            old = spans[at]
            spans[at] = Span(old.start, old.end, old.label, old.score, None, link, details)
            object.__setattr__(spans[at], "text", old.text)
        inferred, review = resolution.inferred, resolution.review
        # Spans with other labels keep what another table gave them.
        if (example.inferred or example.link_review) and any(
            span.link and not self.covers(span.label) for span in spans
        ):
            kept = (item for item in example.inferred if not self.covers(item.label or ""))
            inferred, review = (*kept, *inferred), review or example.link_review
        return example.with_links(tuple(spans), inferred, review)


def as_linker(table: Any, examples: Any = None, **options: Any) -> Linker:
    """The `link` or `table` argument of a Python call, which may be a Linker already."""
    if not isinstance(table, Linker):
        return Linker(table, examples, **options)
    if options or examples is not None:
        raise InputError("a Linker cannot be changed. Give the other arguments to runexp.Linker.")
    return table
