"""`sample-addresses`: synthetic Chinese addresses, with the 17 labels of the CCKS 2021 task."""

import random
from collections.abc import Sequence
from typing import TypeVar

from runexp.datasets import address_parts as words
from runexp.records import Example, Span

SEED = 2021
# The share of names in the other splits that never occur in train.
UNSEEN_SHARE = 0.4

T = TypeVar("T")
# Some text and its label, or None for noise.
Part = tuple[str, str | None]
Names = dict[str, list[str]]


class Dice:
    """A random generator that uses only `random()`, which is stable across Python versions."""

    def __init__(self, seed: int) -> None:
        self._next = random.Random(seed).random

    def chance(self, probability: float) -> bool:
        return self._next() < probability

    def below(self, bound: int) -> int:
        return int(self._next() * bound)

    def pick(self, choices: Sequence[T]) -> T:
        return choices[self.below(len(choices))]


class _Addresses:
    def __init__(self, dice: Dice, seen: Names, unseen: Names) -> None:
        self.dice = dice
        self.seen = seen
        self.unseen = unseen

    def draw(self) -> list[Part]:
        dice = self.dice
        region = self.some(prov=0.6, city=0.72, district=0.8, town=0.55, devzone=0.08)
        street, place = self.street(), self.place()
        if not street and not place:
            place = [self.named("poi")]
        if region and dice.chance(0.05):
            # Web forms put the chosen region before an address that already has it.
            region += region[-2:]
        elif len(region) > 1 and dice.chance(0.05):
            region[-2:] = region[-1], region[-2]
        parts = region + (place + street if dice.chance(0.08) else street + place)
        if dice.chance(0.08):
            parts.insert(1 + dice.below(len(parts)), (dice.pick(words.SEPARATORS), None))
        if dice.chance(0.07):
            parts.append((dice.pick(words.REMARKS), None))
        return parts

    def street(self) -> list[Part]:
        dice = self.dice
        parts = self.some(community=0.18)
        if parts and dice.chance(0.3):
            parts.append((self.number(12) + dice.pick("组组队"), "village_group"))
        if not dice.chance(0.4 if parts else 0.72):
            return parts
        parts.append(self.named("road"))
        if dice.chance(0.08):
            parts += [("与", None)] if dice.chance(0.7) else []
            parts += [self.named("road"), (dice.pick(words.INTERSECTIONS), "intersection")]
            if dice.chance(0.5):
                metres = f"{50 * (1 + dice.below(10))}米"
                parts += [(dice.pick(words.DIRECTIONS), "assist"), (metres, "distance")]
        elif dice.chance(0.75):
            suffix = dice.pick(("号",) * 8 + ("弄", ""))
            parts.append((self.number(dice.pick((99, 999))) + suffix, "roadno"))
        return parts

    def place(self) -> list[Part]:
        dice = self.dice
        parts = self.some(poi=0.62)
        if not parts:
            return parts
        if dice.chance(0.22):
            common = (dice.pick(words.SUBPOIS), "subpoi")
            parts.append(common if dice.chance(0.6) else self.named("subpoi"))
        if dice.chance(0.45):
            house = dice.pick(words.LETTERS) if dice.chance(0.2) else self.number(40)
            parts.append((house + dice.pick(("栋", "幢", "幢", "号楼", "座")), "houseno"))
            if dice.chance(0.35):
                parts.append((self.number(6) + "单元", "cellno"))
        if dice.chance(0.2):
            parts.append((self.number(25) + dice.pick("楼楼层"), "floorno"))
        if dice.chance(0.1):
            parts.append((dice.pick(words.ASSISTS), "assist"))
        return parts

    def some(self, **chances: float) -> list[Part]:
        return [self.named(label) for label in chances if self.dice.chance(chances[label])]

    def named(self, label: str) -> Part:
        dice = self.dice
        _, dropped, suffixes = words.NAMED[label]
        name = dice.pick((self.unseen if dice.chance(UNSEEN_SHARE) else self.seen)[label])
        text = name if dice.chance(dropped) else name + dice.pick(suffixes)
        if dice.chance(0.01):
            typo = dice.below(len(text))
            text = text[:typo] + dice.pick(words.NAME_CHARACTERS) + text[typo + 1 :]
        return text, label

    def number(self, most: int) -> str:
        value = 1 + self.dice.below(most)
        return words.NUMERALS[value - 1] if value <= 10 and self.dice.chance(0.3) else str(value)


def generate(size: int = 1000) -> dict[str, list[Example]]:
    """`size` addresses for train, half as many unlabelled, and a quarter each for dev and test.

    All the texts are distinct.
    """
    dice = Dice(SEED)
    taken: set[str] = set()
    seen, dev, test, other = (_invent_names(dice, taken) for _ in range(4))
    quarter = max(1, size // 4)
    plan = {
        "train": (size, seen),
        "dev": (quarter, dev),
        "test": (quarter, test),
        "unlabelled": (2 * quarter, other),
    }
    texts: set[str] = set()
    splits: dict[str, list[Example]] = {}
    for offset, (split, (number, unseen)) in enumerate(plan.items(), 1):
        addresses = _Addresses(Dice(SEED + offset), seen, unseen)
        examples = splits[split] = []
        while len(examples) < number:
            text, spans = _assemble(addresses.draw())
            if text not in texts:
                texts.add(text)
                labels = None if split == "unlabelled" else spans
                examples.append(Example(str(len(examples)), text, labels))
    return splits


def _invent_names(dice: Dice, taken: set[str]) -> Names:
    names: Names = {}
    for label, (number, _, _) in words.NAMED.items():
        names[label] = []
        while len(names[label]) < number:
            length = 3 if label in ("poi", "road", "community") and dice.chance(0.2) else 2
            name = "".join(dice.pick(words.NAME_CHARACTERS) for _ in range(length))
            if name not in taken:
                taken.add(name)
                names[label].append(name)
    return names


def _assemble(parts: Sequence[Part]) -> tuple[str, tuple[Span, ...]]:
    text = ""
    spans = []
    for piece, label in parts:
        if label:
            spans.append(Span(len(text), len(text) + len(piece), label))
        text += piece
    return text, tuple(spans)
