"""Decoding for the `linker` head. A link between two positions is scored like a span.

A relation has two links: one between the first positions of its subject and object, and one
between their last. A link's class encodes the relation, the boundary and the direction.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runexp.api import NEAR_MISS, Example, Guess, Query, Schema, Span, Target, Window
from runexp_plugins.heads import LinkerOptions
from runexp_plugins.heads.span_decoding import MultilabelSpanDecoder

LINKS = ("starts", "starts, object first", "ends", "ends, object first")

# (start, end), with the end exclusive.
Bounds = tuple[int, int]
Key = tuple[Any, ...]


class Link(NamedTuple):
    """The probability that two spans are in a relation, given that both spans are right."""

    relation: str
    subject: Bounds
    object: Bounds
    probability: float


def classes_of(labels: Sequence[str], relations: Sequence[int]) -> tuple[str, ...]:
    """The head's classes: the labels, one for objects that are no entity, and the links."""
    return (*labels, "(object)", *(f"{labels[at]} ({link})" for at in relations for link in LINKS))


def settle(options: LinkerOptions, train: Sequence[Example]) -> LinkerOptions:
    """Store the relations as label indices, which stay valid when a label is renamed."""
    spans = [span for example in train for span in example.spans or ()]
    labels, names = sorted({s.label for s in spans}), {s.label for s in spans if s.subject}
    return options.model_copy(update={"relations": tuple(sorted(map(labels.index, names)))})


class LinkDecoder(MultilabelSpanDecoder):
    """Finds the entities, and then relates the pairs whose starts and ends are linked."""

    gives_relations: ClassVar[bool] = True

    def __init__(self, options: LinkerOptions, labels: Sequence[str], nested: bool) -> None:
        super().__init__(options, labels, nested)
        self._object = len(labels)
        self._first_link = {
            labels[label]: self._object + 1 + len(LINKS) * at
            for at, label in enumerate(options.relations)
        }

    def explain_scores(self) -> str:
        return (
            f"{super().explain_scores()} After the labels comes a class for an object that is no "
            f"entity. Then each relation ({', '.join(self._first_link)}) has four. In the first "
            "two, a cell runs between the first positions of subject and object, and in the others "
            "between their last. The second and fourth are for an object that comes first. A "
            "relation's log odds are the mean of its two cells, or the lesser where one of its "
            "spans shares an edge with another."
        )

    def training_queries(
        self, example: Example, draw: str | None
    ) -> list[tuple[Query, dict[Key, int]]]:
        spans = filter(self._is_asked, example.spans or ())
        answers = {span.key: self.labels.index(span.label) for span in spans}
        return [(query, answers) for query in self.queries(example.text)]

    def _is_asked(self, span: Span) -> bool:
        if span.subject is None:
            return span.label in self.schema
        return self._is_asked(span.subject) and span.label in self._relations_of(span.subject)

    def _relations_of(self, subject: Span) -> Schema:
        schema = self.schema
        for label in subject.path:
            schema = schema[label]
        return schema

    def place_targets(
        self,
        example: Example,
        windows: Sequence[Window],
        answers: dict[Key, int],
        causes: dict[Key, str],
    ) -> list[dict[Target, list[Key]]]:
        subjects = {span.key: span.subject.key for span in example.spans or () if span.subject}
        placements = super().place_targets(example, windows, answers, causes)
        return [self._with_links(placed, subjects) for placed in placements]

    def _with_links(
        self, placed: dict[Target, list[Key]], subjects: dict[Key, Key]
    ) -> dict[Target, list[Key]]:
        places = {key: target for target, keys in placed.items() for key in keys}
        entities = {target[:2] for key, target in places.items() if key not in subjects}
        linked: dict[Target, list[Key]] = defaultdict(list)
        for key, target in places.items():
            if key not in subjects:
                linked[target].append(key)
                continue
            if target[:2] not in entities:
                linked.setdefault(target._replace(label=self._object), [])
            if subject := places.get(subjects[key]):
                first = self._first_link[self.labels[target.label]]
                links = (
                    _link(subject.start, target.start, first),
                    _link(subject.end - 1, target.end - 1, first + 2),
                )
                narrow, wide = sorted(links, key=lambda link: link.end - link.start)
                linked.setdefault(narrow, [])
                # Attach the relation to the wider link, which decides whether it fits `max_width`.
                linked[wide].append(key)
        return linked

    def reachable(self, targets: Sequence[Target]) -> list[Target]:
        entities = super().reachable([t for t in targets if t.label < self._object])
        others = (t for t in targets if t.label >= self._object)
        return entities + [t for t in others if t.end - t.start <= self.options.max_width]

    def decode(self, logits: NDArray[Any], transitions: NDArray[Any] | None) -> list[Guess]:
        is_entity = [label in self.schema for label in self.labels]
        return super().decode(np.where(is_entity, logits[..., : self._object], -np.inf), None)

    def read_window(
        self, logits: NDArray[Any], transitions: NDArray[Any] | None
    ) -> tuple[list[Guess], list[Link]]:
        objects = super().decode(logits[..., self._object, None], None)
        # The objects of different relations may overlap in any way.
        guesses = [g._replace(label=self._object, chosen=g.score > 0.5) for g in objects]
        guesses += self.decode(logits, None)
        return guesses, list(self._links(logits, guesses))

    def _links(self, logits: NDArray[Any], guesses: Sequence[Guess]) -> Iterator[Link]:
        candidates = sorted({(g.start, g.end) for g in guesses})
        chosen = {(g.start, g.end) for g in guesses if g.chosen}
        edges = np.array(candidates, int).reshape(-1, 2)
        starts, ends = edges.T
        # A link is ambiguous between spans that share a boundary, so those need both links.
        same = edges[:, None] == np.array(list(chosen), int).reshape(-1, 2)
        shares = (same.sum(2) == 1).any(1)
        needs_both = shares[:, None] | shares  # (subject, object)
        for name, first in self._first_link.items():
            one, other = _pairs(logits, starts, first), _pairs(logits, ends - 1, first + 2)
            log_odds = np.where(needs_both, np.minimum(one, other), (one + other) / 2)
            probabilities = (1 + np.tanh(log_odds.astype(np.float64) / 2)) / 2
            for row, column in np.argwhere(probabilities >= NEAR_MISS).tolist():
                yield Link(name, candidates[row], candidates[column], probabilities[row, column])

    def find_spans(
        self, text: str, query: Query, windows: Sequence[Window], readings: Sequence[Any]
    ) -> Iterable[tuple[Span, bool]]:
        guesses = list(self.merge_windows(text, windows, [reading[0] for reading in readings]))
        objects = {g[:2]: g for g in sorted(guesses, key=lambda g: (g.chosen, g.score))}
        links: dict[tuple[str, Bounds], dict[Bounds, float]] = defaultdict(dict)
        for window, (_, in_window) in zip(windows, readings, strict=True):
            for link in in_window:
                subject, bounds = (_in_text(window, s) for s in (link.subject, link.object))
                best = links[link.relation, subject]
                best[bounds] = max(best.get(bounds, 0), float(link.probability))
        found = [
            (Span(g.start, g.end, self.labels[g.label], g.score), g.chosen)
            for g in guesses
            if g.label != self._object
        ]
        # The list grows during the loop, since a relation may be the subject of another.
        for span, chosen in found:
            for name in self._relations_of(span):
                for bounds, probability in links[name, (span.start, span.end)].items():
                    if end := objects.get(bounds):
                        score = probability * min(span.score or 0, end.score)
                        relation = Span(*bounds, name, score, replace(span, score=None))
                        is_chosen = chosen and end.chosen and probability > 0.5
                        if is_chosen or score >= NEAR_MISS:
                            found.append((relation, is_chosen))
        return found


def _link(subject: int, to: int, label: int) -> Target:
    return Target(min(subject, to), max(subject, to) + 1, label + (to < subject))


def _pairs(logits: NDArray[Any], places: NDArray[Any], label: int) -> NDArray[Any]:
    """(subject, object): the log odds of a link between each pair of these positions."""
    subject, to, widths = places[:, None], places[None], logits.shape[1]
    width = abs(to - subject)
    found = logits[np.minimum(subject, to), np.minimum(width, widths - 1), label + (to < subject)]
    return np.where(width < widths, found, -np.inf)


def _in_text(window: Window, bounds: Bounds) -> Bounds:
    return window.offsets[bounds[0]][0], window.offsets[bounds[1] - 1][1]
