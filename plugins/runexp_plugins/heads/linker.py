"""Entities and relations in one pass, after Wang et al., "TPLinker", COLING 2020."""

from collections.abc import Sequence

from runexp_plugins.heads import GlobalPointerOptions, LinkerOptions
from runexp_plugins.heads.global_pointer import GlobalPointer
from runexp_plugins.heads.link_decoding import classes_of


class Linker(GlobalPointer):
    """A GlobalPointer with extra classes that link a subject's boundaries to its object's."""

    def __init__(self, options: LinkerOptions, size: int, labels: Sequence[str]) -> None:
        pointer = GlobalPointerOptions(**options.model_dump(exclude={"relations"}))
        super().__init__(pointer, size, classes_of(labels, options.relations))
