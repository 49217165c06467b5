"""Augmentation with other ways of typing a text.

For letter case, see Mayhew, Tsygankova and Roth, "ner and pos when nothing is capitalized", 2019.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from random import Random

from runexp.api import Example, has_classes, rewrite
from runexp.api.nn import Strategy

# Lower case is the commonest, and is also how `fold_case` reads the other two.
CASES = (str.lower, str.lower, str.upper, str.title)
FINAL_MARKS = ".?!"
# Punctuation between words, and not inside one as in "3.5". Full-width marks need no space.
_PUNCTUATION = "[.,;:!?]+(?!\\S)|[\u3001\u3002\uff0c\uff1b\uff1a\uff01\uff1f]+"
_MARKS = re.compile(f" ?(?:{_PUNCTUATION})")
_ATTACHED = re.compile(f"\\S(?={_PUNCTUATION})")
_DETACHED = re.compile(r" (?=[.,;:!?)\]%])|(?<=[(\[]) ")
_FINAL = re.compile(" ?[.?!\u3002\uff01\uff1f]{1,3}\\Z")


def _outside_spans(example: Example, offsets: Iterable[int]) -> list[int]:
    """The offsets that are in no span, or that are in punctuation at the end of a span's words."""
    inside: set[int] = set()
    for span in example.spans or ():
        mention = example.text[span.start : span.end]
        inside.update(range(span.start, span.start + len(mention.rstrip(".,; ") or mention)))
    return [at for at in offsets if at not in inside]


def _offsets(pattern: re.Pattern[str], text: str) -> list[int]:
    return [at for match in pattern.finditer(text) for at in range(*match.span())]


class Retyping(Strategy):
    """Replaces a share of the texts by variants in case and punctuation, with the same labels."""

    def examples(self, examples: Sequence[Example], epoch: int) -> Sequence[Example]:
        # Capitals and punctuation can decide a text's class, as in anger or in a question.
        if has_classes(examples):
            return examples
        rng = Random(f"retyping {self.training.seed} {epoch if self.options.redraw else 0}")
        # A mark that spans can end in would be ambiguous after the last word.
        last = {e.text[span.end - 1] for e in examples for span in e.spans or ()}
        marks = [mark for mark in FINAL_MARKS if mark not in last]
        changed = []
        for example in examples:
            if rng.random() < self.options.case:
                text = rng.choice(CASES)(example.text)
                # A few letters change their length with their case, as the German sharp s does.
                if len(text) == len(example.text):
                    example = replace(example, text=text)
            if rng.random() < self.options.punctuation:
                example = _repunctuate(example, rng, marks)
            changed.append(example)
        return changed


def _repunctuate(example: Example, rng: Random, marks: Sequence[str]) -> Example:
    text, draw = example.text, rng.random()
    if draw < 0.5:
        return rewrite(
            example, ((at, "") for at in _outside_spans(example, _offsets(_MARKS, text)))
        )
    if draw < 0.75:
        if spaces := _offsets(_DETACHED, text):
            return rewrite(example, ((at, "") for at in spaces))
        return rewrite(example, ((at, f"{text[at]} ") for at in _offsets(_ATTACHED, text)))
    bare = rewrite(example, ((at, "") for at in _outside_spans(example, _offsets(_FINAL, text))))
    return replace(bare, text=bare.text + rng.choice(["", *marks]))
