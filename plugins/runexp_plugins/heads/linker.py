"""Entities and relations in one pass, after Wang et al., "TPLinker", COLING 2020."""

from collections.abc import Sequence

from runexp.api.nn import Scores
from runexp_plugins.heads import GlobalPointerOptions, LinkerOptions
from runexp_plugins.heads.global_pointer import GlobalPointer
from runexp_plugins.heads.link_decoding import LINKS, classes_of


class Linker(GlobalPointer):
    """A GlobalPointer with extra classes that link a subject's boundaries to its object's."""

    def __init__(self, options: LinkerOptions, size: int, labels: Sequence[str]) -> None:
        pointer = GlobalPointerOptions(**options.model_dump(exclude={"relations"}))
        super().__init__(pointer, size, classes_of(labels, options.relations))
        self._relations = options.relations

    def label_classes(self, label: int, labels: int, scores: Scores) -> Sequence[int]:
        if label not in self._relations:
            # The class of objects belongs to the relations, if there are any.
            return [label] if self._relations else [label, labels]
        first = labels + 1 + len(LINKS) * self._relations.index(label)
        return [label, labels, *range(first, first + len(LINKS))]
