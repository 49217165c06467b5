"""Making training records from the answers of teachers: word lists, and other models."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from random import Random

from runexp.data.completeness import marked_share
from runexp.records import Example, Span, Unknown
from runexp.text.editing import replace_mentions
from runexp.text.merging import in_reading_order, resolve_conflicts
from runexp.text.positions import find_positions

# A teacher's span that scores less is unknown.
SURE = 0.8
# The share of the entities that a word list is taken to have. Its matches cannot show this.
LISTED = 0.5
# The shares of a list's matches that are swapped for another entry, and that lose their ending.
SWAPPED, SHORTENED = 0.5, 0.3
# An ending, such as "Ltd" or 市, is up to this many positions that this share of the names have.
LONGEST_ENDING, ENDING_SHARE, FEWEST_ENDINGS = 3, 0.1, 3


@dataclass(frozen=True)
class Teacher:
    """One model's predictions for the unlabelled texts."""

    labels: Collection[str]
    examples: Sequence[Example]
    nested: bool = False
    # Rules say nothing of the text between their matches.
    is_rules: bool = False
    # A word list's entries, for each label.
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)


def combine(teachers: Sequence[Teacher]) -> list[Example]:
    """Each text with all its teachers' spans, as partial labels.

    An earlier teacher wins a conflict. A text that no teacher answered is left out.
    """
    labels = sorted({label for teacher in teachers for label in teacher.labels})
    answers = zip(*(teacher.examples for teacher in teachers), strict=True)
    combined = list(filter(None, (_combine(teachers, records, labels) for records in answers)))
    share = marked_share([example for example in combined if example.partial is True])
    return [replace(e, partial=share) if e.partial is True else e for e in combined]


def _combine(
    teachers: Sequence[Teacher], records: Sequence[Example], labels: Sequence[str]
) -> Example | None:
    text, spans = records[0].text, [span for record in records for span in record.spans or ()]
    sure = {s.key: replace(s, score=None) for s in spans if s.score is None or s.score >= SURE}
    ranked = sorted(sure.values(), key=lambda span: len(span.path))
    kept = resolve_conflicts(ranked, any(teacher.nested for teacher in teachers))[0]
    unknown = [Unknown(span.start, span.end) for span in spans if span.key not in sure]
    unanswered = listed = 0
    for label in labels:
        gaps = [
            ([u._replace(label=label) for u in record.unknown if u.label in (None, label)], teacher)
            for teacher, record in zip(teachers, records, strict=True)
            if label in teacher.labels
        ]
        # The teacher that knows most of this label here.
        gap, teacher = min(gaps, key=lambda g: (sum(u.end - u.start for u in g[0]), g[1].is_rules))
        unknown += gap
        unanswered += Unknown(0, len(text), label) in gap
        listed += teacher.is_rules
    if not text.strip() or (unanswered == len(labels) and not kept):
        return None
    partial = LISTED if listed else True
    return Example(
        records[0].id, text, in_reading_order(kept), unknown=tuple(unknown), partial=partial
    )


def vary_names(
    examples: Sequence[Example], names: Mapping[str, Sequence[str]], seed: int
) -> list[Example]:
    """Swap some spans for other names of their label, and cut the usual ending off others.

    A list always misses the same names, so a model could learn it by heart. With rare names and
    short forms in place of its matches, it learns what such a name looks like and where it stands.
    """
    rng, endings = Random(seed), {label: usual_endings(entries) for label, entries in names.items()}

    def varied(mention: str, label: str) -> str:
        if rng.random() < SWAPPED:
            name = rng.choice(names[label])
            # A list that ignores case has its entries in lower case.
            mention = name.title() if mention.istitle() and name.islower() else name
        stems = (mention[: -len(e)] for e in endings[label] if mention.lower().endswith(e))
        stem = next((stem for stem in stems if len(stem) > 1), mention)
        return stem.rstrip(" ,") if rng.random() < SHORTENED else mention

    def is_alone(span: Span, example: Example) -> bool:
        return sum(map(span.overlaps, example.spans or ())) == 1

    changed = []
    for example in examples:
        spans = (s for s in example.spans or () if names.get(s.label) and is_alone(s, example))
        mentions = {s: varied(example.text[s.start : s.end], s.label) for s in spans}
        changed.append(replace_mentions(example, mentions) if mentions else example)
    return changed


def usual_endings(names: Sequence[str]) -> list[str]:
    """From the longest. Each keeps the space before it, so that it matches only whole words."""
    counts = Counter(
        name[end:]
        for name in map(str.lower, names)
        for _, end in find_positions(name, "words")[-1 - LONGEST_ENDING : -1]
    )
    least = max(FEWEST_ENDINGS, ENDING_SHARE * len(names))
    return sorted((ending for ending, n in counts.items() if n >= least), key=len, reverse=True)
