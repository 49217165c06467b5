"""[models.NAME]: a model that the manifest does not train, or another tool's predictions."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, create_model

from runexp.api.components import KeyPath, NameOrPath, StepName
from runexp.api.registry import Registry
from runexp.data.relabelling import Relabelling
from runexp.errors import InputError
from runexp.io.lexicons import Lexicon
from runexp.io.options import InputFile
from runexp.logs import log
from runexp.manifest.expansion import Draft
from runexp.manifest.inheritance import Layer, Problem, flatten
from runexp.manifest.layers import Table
from runexp.manifest.steps import Kinds, Product, StepSettings
from runexp.models.chat import Endpoint
from runexp.models.rules import compile_pattern
from runexp.steps.base import Step
from runexp.steps.splits import Dataset, Datasets, Split
from runexp.text.positions import PositionRule

Label = Annotated[str, Field(min_length=1)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(lambda p: compile_pattern(p).pattern)]
_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Patterns = Annotated[tuple[Pattern, ...], _ONE_OR_MORE]
SplitNames = Annotated[
    tuple[Literal["dev", "test", "unlabelled"], ...], Field(min_length=1), _ONE_OR_MORE
]
# Keys that need one of these sources of spans.
_SOURCE_KEYS = {
    "ignore_case": ("lexicon", "patterns"),
    "loose": ("lexicon",),
    "positions": ("lexicon",),
    "align_by_position": ("predictions",),
    "labels": ("llm",),
    "doubts": ("llm",),
    "rename": ("from", "predictions"),
    "drop": ("from", "predictions"),
}


class _Keys(StepSettings):
    """The keys of [models.NAME]."""

    lexicon: dict[Label, Lexicon] = Field(default_factory=dict)
    """For each label, a file or a list of its entries."""
    patterns: dict[Label, Patterns] = Field(default_factory=dict)
    """For each label, one regular expression or several."""
    ignore_case: StrictBool = False
    """For the lexicon and the patterns alike."""
    loose: StrictBool = False
    """Match entries in any case, Unicode form or spacing, unless they are ordinary words too."""
    positions: PositionRule | None = None
    """An entry starts and ends on these. By default words, unless the corpus needs characters."""
    predictions: dict[Literal["oof", "dev", "test", "unlabelled"], InputFile] = Field(
        default_factory=dict
    )
    """For each split, a file of its records as another tool labelled them."""
    align_by_position: StrictBool = False
    """Accept files of predictions whose tokens are respelled."""
    llm: Endpoint | None = None
    """A language model: the `url` of its OpenAI chat API, the `model`, and other keys."""
    labels: dict[Label, str] = Field(default_factory=dict)
    """For each label that the language model is to find, a description of it."""
    doubts: StepName | None = None
    """Spend the second half of `llm.max_requests` on the texts that this step doubts most."""
    splits: SplitNames | None = None
    """The splits that it predicts, of those that the corpus has. By default, all but train."""
    rename: dict[str, Label] = Field(default_factory=dict)
    """The corpus's names for its labels, as in { PER = "person" }."""
    drop: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    """Its labels to leave out."""


if TYPE_CHECKING:
    ModelSettings = _Keys
else:
    # A class cannot have a keyword as a field.
    _from = Field(None, description="A model's folder, or its name on the Hugging Face hub.")
    ModelSettings = create_model(
        "ModelSettings",
        __base__=_Keys,
        **{"from": (NameOrPath | None, _from)},
    )


class GivenModel(Step):
    """The base of the kinds that share this table. Each is a subclass in a module of its own."""

    kind, section, order = "model", "models", 5
    Settings = ModelSettings
    offers = ("encoder", "model", "predictions")
    consumes: ClassVar[Mapping[str, Product]] = {"doubts": "predictions"}
    # The keys that make a table a step of this subclass.
    chosen_by: ClassVar[tuple[str, ...]] = ()
    settings: ModelSettings

    @classmethod
    def conflicts(cls, table: Table, settings: Any) -> Iterator[tuple[KeyPath, str]]:
        *keys, last = sorted(key for kind in GivenModel.__subclasses__() for key in kind.chosen_by)
        sources = [key for key in (*keys, last) if table.get(key)]
        if not sources:
            yield (), f"needs `{'`, `'.join(keys)}` or `{last}`. Give one."
        elif not set(sources) <= set(cls._kind_of(table).chosen_by):
            yield (sources[-1],), f"cannot stand beside `{sources[0]}`. Give each its own step."
        for key, users in _SOURCE_KEYS.items():
            if sources and key in table and not set(users) & set(sources):
                yield (key,), f"does nothing without `{'` or `'.join(users)}`. Remove it."
        if "llm" in sources and not table.get("labels"):
            yield ("llm",), 'needs `labels`, as in labels = { drug = "a medicine" }. Add them.'
        if settings and (both := sorted(settings.rename.keys() & set(settings.drop))):
            yield ("drop",), f'has "{both[0]}", which is in `rename` too. Keep it in one.'

    @classmethod
    def _kind_of(cls, table: Table) -> type["GivenModel"]:
        """For a table with no source, any kind will do: `conflicts` refuses it."""
        kinds = GivenModel.__subclasses__()
        return next((kind for kind in kinds if any(map(table.get, kind.chosen_by))), kinds[0])

    @classmethod
    def expand(cls, draft: Draft) -> list[Draft]:
        return [replace(draft, kind=cls._kind_of(flatten(draft.layers)))]

    @classmethod
    def inherited_config(
        cls, tree: Table, name: str, kinds: Kinds, registry: Registry
    ) -> list[Layer]:
        table = flatten(cls.layers(tree, name, kinds, registry))
        if not isinstance(table.get("from"), str):
            cause = "it is a run's `init`, but only a model `from` has weights."
            raise Problem(("models", name), cause)
        return cls._kind_of({"from": True}).inherited_config(tree, name, kinds, registry)

    @cached_property
    def relabelling(self) -> Relabelling:
        return Relabelling.of(self.settings.rename, self.settings.drop)

    @abstractmethod
    def source_labels(self, datasets: Datasets) -> Collection[str]:
        """Its labels before `rename` and `drop`."""

    def labels(self, datasets: Datasets) -> tuple[str, ...]:
        return tuple(sorted(self.relabelling.labels(self.source_labels(datasets))))

    def splits(self, datasets: Datasets) -> dict[str, Split]:
        return self.wanted({n: split for n, split in datasets.splits(self).items() if n != "train"})

    def wanted(self, splits: dict[str, Split]) -> dict[str, Split]:
        """Those that the key `splits` names."""
        if (names := self.settings.splits) is None:
            return splits
        if splits.keys().isdisjoint(names):
            raise InputError(
                f"`splits` names {', '.join(names)}, but it can predict only "
                f"{', '.join(splits) or 'other texts'}. Mend or remove the key."
            )
        return {name: split for name, split in splits.items() if name in names}

    def reads(self, dataset: Dataset) -> Collection[str]:
        return ()

    def describe(self, datasets: Datasets) -> Iterator[str]:
        yield f"Labels: {', '.join(self.labels(datasets))}."
        if self.has_unknown_data:
            yield "Its training data is not known, so it may have seen the texts that are scored."

    def check(self, datasets: Datasets) -> None:
        self.relabelling.check(self.source_labels(datasets))
        known, manifest = datasets.all_labels(self), datasets.manifest
        if not known or not (foreign := sorted(set(self.labels(datasets)) - set(known))):
            return
        has_keys = set(self.chosen_by) & set(_SOURCE_KEYS["rename"])
        remedy = "Use `rename` or `drop`" if has_keys else "Rename or drop them"
        message = (
            f"it gives labels that {datasets.corpus(self).name} lacks: {', '.join(foreign)}. "
            f"{remedy}; the corpus has {', '.join(known)}."
        )
        uses = {use for s in manifest.steps.values() for name, use in s.uses if name == self.name}
        # A teacher may know labels that the few labelled records lack, but not in another case.
        shares_labels = len(foreign) < len(self.labels(datasets))
        may_teach = (
            "unlabelled" in datasets.splits(self)
            and (shares_labels or manifest.data_of(self).hold_out_texts)
            and set(map(str.lower, foreign)).isdisjoint(map(str.lower, known))
        )
        if uses != {"encoder"} and not may_teach:
            raise InputError(message)
        log.warning("%s: %s", self.name, message)
