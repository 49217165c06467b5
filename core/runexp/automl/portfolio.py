"""The portfolio: what `auto` may train, read from a TOML file."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from runexp.api.components import validate
from runexp.api.registry import installed
from runexp.api.specs import Options
from runexp.errors import InputError, count, suggest
from runexp.manifest.layers import Table, read_manifest
from runexp.paths import Written, locate
from runexp.records import LabelKind

BUILT_IN = Path(__file__).with_name("portfolio.toml")
# The cost of a head and of the loop, in layers of BERT-base. Cutting layers does not save it.
FIXED_COST = 0.2


class Length(Options):
    """An amount of training: `epochs` or `steps`, whichever is longer."""

    epochs: float = Field(0, ge=0)
    steps: int = Field(1, ge=1)

    def in_steps(self, steps_in_epoch: float) -> int:
        return max(self.steps, ceil(self.epochs * steps_in_epoch))


class Candidate(Options):
    """An encoder that may be trained, with what is known of it beforehand."""

    run: dict[str, Any]
    """Give the keys of its run, `encoder` among them."""
    cost: float = Field(gt=0)
    """Say how long it takes to train, where one layer of BERT-base is 1."""
    languages: tuple[str, ...] = ()
    other_than: tuple[str, ...] = ()
    """Leave it out for these languages, which have better candidates of their own."""
    needs: tuple[Literal["gpu", "unlabelled"], ...] = ()
    megabytes: float = Field(0, ge=0)
    layers: tuple[int, ...] = ()
    least: Length = Length(epochs=1.5, steps=120)
    most: Length = Length(epochs=4, steps=300)
    max_batch_size: int = Field(32, ge=1)
    folds: int | None = Field(None, ge=2)
    pretrain: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _has_an_encoder(self) -> Self:
        if not isinstance(self.run.get("encoder"), dict):
            raise ValueError('give run.encoder as a table, such as { name = "bilstm" }')
        return self


class Case(Options):
    """Keys that the student's run gets on some corpora."""

    needs: tuple[LabelKind | Literal["prose", "characters"], ...] = ()
    least_records: int = Field(0, ge=0)
    run: dict[str, Any]


class Student(Candidate):
    """The small model that `--fast` teaches."""

    share: float = Field(gt=0, lt=1)
    """Its share of the budget. The search for its teacher gets the rest."""
    labelling: float = Field(ge=0, lt=1)
    """The share of its time in which the teacher may label texts."""
    growth: float = Field(ge=0)
    """The most synthetic texts for each record of train."""
    cases: tuple[Case, ...] = ()


class Stage(Options):
    """A share of the budget, and the candidates that may use it."""

    purpose: str
    share: float = Field(gt=0, le=1)
    candidates: tuple[str, ...] = ()
    repeats: bool = False
    stretch: float = Field(1, ge=1)
    """Where time is plentiful, train for up to this many times a candidate's `most`."""
    longer: bool = False
    """In place of `candidates`: train the best model on dev again, for twice as long."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.longer == bool(self.candidates):
            raise ValueError("give either `candidates` or `longer = true`")
        return self


@dataclass(frozen=True)
class Option:
    """A candidate at one depth, in one stage."""

    family: str
    candidate: Candidate
    stage: Stage
    layers: int | None = None

    @property
    def cost(self) -> float:
        share = self.layers / self.candidate.layers[0] if self.layers else 1
        return share * self.candidate.cost + (1 - share) * FIXED_COST

    @property
    def encoder(self) -> Table:
        return change_lowest(
            self.candidate.run["encoder"], {"layers": self.layers} if self.layers else {}
        )

    @property
    def lowest(self) -> Table:
        return lowest_of(self.encoder)

    @property
    def download(self) -> str | None:
        """The name on the hub of the model that it starts from."""
        model = self.lowest.get("model")
        return model if isinstance(model, str) and not Path(model).is_absolute() else None

    def __str__(self) -> str:
        return f"{self.family} ({count(self.layers, 'layer')})" if self.layers else self.family


def lowest_of(encoder: Table) -> Table:
    """The encoder that reads the text, below any others."""
    return lowest_of(below) if isinstance(below := encoder.get("below"), dict) else encoder


def change_lowest(encoder: Table, keys: Table) -> Table:
    """`encoder`, with these keys in the lowest of its stack."""
    below = encoder.get("below")
    return encoder | ({"below": change_lowest(below, keys)} if isinstance(below, dict) else keys)


class Portfolio(Options):
    """The stages, the heads for each kind of labels, and the candidates."""

    stages: tuple[Stage, ...] = Field(min_length=1)
    run: dict[str, Any] = Field(default_factory=dict)
    """Give keys for every run. Those of a head or a candidate override them."""
    heads: dict[LabelKind, tuple[dict[str, Any], ...]] = Field(default_factory=dict)
    candidates: dict[str, Candidate]
    student: Student

    @model_validator(mode="after")
    def _names_its_candidates(self) -> Self:
        for name in (name for stage in self.stages for name in stage.candidates):
            if name not in self.candidates:
                advice = suggest(name, self.candidates)
                raise ValueError(f'a stage names "{name}", which is no candidate. {advice}')
        return self

    def options(self, stage: Stage) -> Iterator[Option]:
        """The stage's candidates at each of their depths, in order of preference."""
        for name in stage.candidates or self.candidates:
            candidate = self.candidates[name]
            for layers in candidate.layers or [None]:
                yield Option(name, candidate, stage, layers)

    def head(self, labels: LabelKind, turn: int) -> Table:
        heads = self.heads.get(labels) or ({},)
        return heads[turn % len(heads)]


def load_portfolio(path: Path | None = None) -> Portfolio:
    file = path or BUILT_IN
    try:
        table = {"student": read_manifest(BUILT_IN)["student"]} | read_manifest(file)
        return validate(Portfolio, _with_full_paths(table), installed())
    except ValidationError as invalid:
        causes = (f"{file}: {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
        raise InputError("\n".join(causes)) from invalid


def _with_full_paths(value: Any) -> Any:
    """A path such as "./encoder" is made absolute, since it will be written to the manifest."""
    if isinstance(value, dict):
        return {key: _with_full_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_full_paths, value))
    if isinstance(value, Written):
        return str(locate(value) if value.startswith(("./", "../", "~/")) else value)
    return value
