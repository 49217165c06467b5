"""Error analysis: boundary errors, label errors, missed spans and spurious spans."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runexp.evaluation.scoring import judged
from runexp.records import Example, Span, SpanKey

KINDS = ("boundary", "label", "missed", "spurious")
EXAMPLES_PER_KIND = 5
# The characters that are shown on each side of a mistake.
CONTEXT = 40


@dataclass(frozen=True)
class Mistake:
    """A gold span that was missed, a wrong prediction, or a pair of the two."""

    kind: str
    record: Example
    gold: Span | None
    predicted: Span | None
    # All that was predicted for the record.
    predictions: Sequence[Span]


@dataclass(frozen=True)
class Analysis:
    """One step's mistakes on one split: their counts, and examples of each kind."""

    counts: Counter[str]
    # (gold label, predicted label) of the spans with correct boundaries, commonest first.
    confusions: list[tuple[tuple[str, str], int]]
    examples: list[Mistake]


def mistakes(truth: Example, spans: Sequence[Span]) -> Iterator[Mistake]:
    """Pair each false positive with at most one false negative that overlaps it.

    In relations, the two must also have the same subject. A span that the gold does not know
    about is no mistake.
    """
    true, guessed = ({span.key: span for span in side} for side in (truth.spans or (), spans))
    known = judged(replace(truth, partial=True) if truth.partial else truth, spans)
    missed = [span for key, span in sorted(true.items()) if key not in guessed]
    wrong = [span for key, span in sorted(guessed.items()) if key not in true and key in known]
    # Pair by equal boundaries, then by equal label, then by overlap alone. These slice a key.
    for shared in (slice(0, 2), slice(2, 3), slice(0, 0)):
        waiting: dict[SpanKey, deque[Span]] = defaultdict(deque)
        for guess in wrong:
            waiting[guess.key[shared] + guess.key[3:]].append(guess)
        paired = set()
        for gold in missed:
            guesses = waiting[gold.key[shared] + gold.key[3:]]
            # Both are sorted, so a guess that ends before this span overlaps no later one.
            while guesses and guesses[0].end <= gold.start:
                guesses.popleft()
            if guesses and gold.overlaps(guesses[0]):
                guess = guesses.popleft()
                paired |= {gold.key, guess.key}
                kind = "label" if gold.key[:2] == guess.key[:2] else "boundary"
                yield Mistake(kind, truth, gold, guess, spans)
        missed, wrong = ([s for s in side if s.key not in paired] for side in (missed, wrong))
    yield from (Mistake("missed", truth, gold, None, spans) for gold in missed)
    yield from (Mistake("spurious", truth, None, guess, spans) for guess in wrong)


def analyse(gold: Sequence[Example], predicted: Sequence[Example]) -> Analysis:
    pairs = zip(gold, predicted, strict=True)
    found = [mistake for truth, guess in pairs for mistake in mistakes(truth, guess.spans or ())]
    confusions = Counter(
        (m.gold.label, m.predicted.label)
        for m in found
        if m.kind == "label" and m.gold and m.predicted
    )
    examples = [m for k in KINDS for m in [m for m in found if m.kind == k][:EXAMPLES_PER_KIND]]
    return Analysis(Counter(m.kind for m in found), confusions.most_common(), examples)


def excerpts(mistake: Mistake) -> tuple[Example, Example]:
    """The text around a mistake, once with its gold spans and once with the predicted spans.

    Both include every span that overlaps the mistake, directly or through other spans, so that
    the two sides can be compared. An ellipsis marks omitted text.
    """
    text, sides = mistake.record.text, (mistake.record.spans or (), mistake.predictions)
    shown = [span for span in (mistake.gold, mistake.predicted) if span]
    start = end = 0
    while (extent := (min(s.start for s in shown), max(s.end for s in shown))) != (start, end):
        start, end = extent
        shown = [span for side in sides for span in side if span.start < end and start < span.end]
    parts = [part for span in shown for part in _with_subjects(span)]
    first = max(0, min(part.start for part in parts) - CONTEXT)
    last = min(len(text), max(part.end for part in parts) + CONTEXT)
    excerpt = "…" * (first > 0) + text[first:last] + "…" * (last < len(text))
    shift = max(0, first - 1)

    def moved(span: Span) -> Span:
        return replace(span, start=span.start - shift, end=span.end - shift)

    gold, predicted = (
        tuple(span.with_subjects(moved) for span in side if span.start < end and start < span.end)
        for side in sides
    )
    return Example(mistake.record.id, excerpt, gold), Example(mistake.record.id, excerpt, predicted)


def _with_subjects(span: Span | None) -> Iterator[Span]:
    while span:
        yield span
        span = span.subject
