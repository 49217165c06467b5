"""Reading a finished step's folder: its run.json, metrics.json, gold and predictions."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypeVar
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runexp.digests import changed_files, digest_path
from runexp.errors import InputError, unreadable
from runexp.io.native import read_native
from runexp.logs import log
from runexp.records import Example

FORMAT = 2
RECORD, METRICS = "run.json", "metrics.json"

# What a member of a vote has no opinion on: names that its lists lack, or all relations.
Abstention = Literal["unlisted", "relations"]

_ADVICE = "Run its manifest again."


class Damaged(InputError):
    """A result file is missing, corrupt, or has changed since it was written."""


class _Schema(BaseModel):
    """Base for partial schemas of run.json and metrics.json. Other keys are ignored."""

    model_config = ConfigDict(extra="ignore", frozen=True, defer_build=True)


class Corpus(_Schema):
    """Metadata of the corpus that a step ran on."""

    name: str
    synthetic: bool = False
    credit: str | None = None
    limit: int | None = None
    # The upstream steps whose training data is unknown.
    unknown: tuple[str, ...] = ()


class Runtime(_Schema):
    """The score, size and speed of a model in torch or in ONNX."""

    f1: float | None
    megabytes: float
    texts_per_second: float


class Export(_Schema):
    """An ONNX export's measurements, and those of its torch model."""

    torch: Runtime
    onnx: Runtime


class Epoch(_Schema):
    """One point of a learning curve."""

    epoch: int
    loss: float
    dev_f1: float | None = None


class Ingredients(_Schema):
    """The inputs to a step's fingerprint."""

    # The `output` digest of each step that it depends on.
    upstream: tuple[str, ...] = ()


class Run(_Schema):
    """A step's run.json."""

    kind: str
    experiment: str
    step: str
    order: int
    corpus: Corpus
    needs: tuple[str, ...] = ()
    # "folds", "seeds" or "sweep", if this step combines the runs that such a key expanded to.
    voters: str | None = None
    # For a sweep: the index in `needs` of the best run.
    chosen: int | None = None
    fitted_on: tuple[str, ...] | None = None
    note: str = ""
    seconds: float | None = None
    texts_per_second: float | None = None
    export: Export | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    data: dict[str, Any] = Field(default_factory=dict)
    labels: tuple[str, ...] | None = None
    nested: bool | None = None
    single_label: bool | None = None
    abstains: Abstention | None = None
    history: tuple[Epoch, ...] | None = None
    # A digest that identifies its model.
    output: str | None = None
    ingredients: Ingredients = Field(default_factory=Ingredients)
    # A digest of the records of each split.
    splits: dict[str, str] = Field(default_factory=dict)
    # A digest of the inputs to its scores, and a digest of each file in its folder.
    scored: str | None = None
    files: dict[str, str] = Field(default_factory=dict)

    @property
    def learnt_labels(self) -> bool:
        return self.history is not None and bool(self.labels)

    def with_note(self, note: str) -> "Run":
        return self.model_copy(update={"note": "; ".join(filter(None, (note, self.note)))})

    @property
    def title(self) -> str:
        return f"{self.experiment}/{self.step}"

    @property
    def rank(self) -> tuple[str, str, int, str]:
        """A natural sort key, which puts exp10 after exp9."""
        padded = re.sub(r"\d+", lambda number: number[0].zfill(20), self.experiment)
        return padded, self.experiment, self.order, self.step


class Ratios(_Schema):
    """Scores from 0 to 1."""

    precision: float
    recall: float
    f1: float
    # For classes.
    accuracy: float | None = None
    macro_f1: float | None = None


class LabelScore(Ratios):
    """The scores of one label, and its number of gold spans."""

    gold: int


class SplitScore(Ratios):
    """The scores of one split."""

    labels: dict[str, LabelScore] = Field(default_factory=dict)
    f1_interval: tuple[float, float] | None = None
    # Where there are relations.
    entities: Ratios | None = None
    relations: Ratios | None = None
    # Whether the gold is partial.
    estimated: bool = False
    # How many texts the model did not answer in full.
    unanswered: int = 0
    # The records that leaked into training, and the score without them.
    seen_ids: frozenset[str] = frozenset()
    clean: Ratios | None = None

    @property
    def seen(self) -> int | None:
        return len(self.seen_ids) or None

    @property
    def unseen_f1(self) -> float:
        """F1 on the records that did not leak, or 0 if there are none."""
        return (self.clean.f1 if self.clean else 0.0) if self.seen_ids else self.f1


class Spread(Ratios):
    """The mean scores of a vote's members, and the sample standard deviation of their F1."""

    deviation: float


class _Metrics(_Schema):
    oof: SplitScore | None = None
    dev: SplitScore | None = None
    test: SplitScore | None = None
    members: dict[str, Spread] = Field(default_factory=dict)
    agreement: float | None = None


class Declaration(_Schema):
    """The metadata in run.json that a vote needs about a step's predictions."""

    labels: tuple[str, ...] | None = None
    nested: bool | None = None
    single_label: bool | None = None
    abstains: Abstention | None = None
    files: dict[str, str] = Field(default_factory=dict)


SPLITS = ("oof", "dev", "test")

_S = TypeVar("_S", bound=_Schema)


@dataclass(frozen=True)
class Result:
    """A step's folder, with its parsed run.json and metrics.json."""

    folder: Path
    run: Run
    scores: dict[str, SplitScore] = field(default_factory=dict)
    # For an ensemble: its members' mean scores.
    members: dict[str, Spread] = field(default_factory=dict)
    # With no labels to score it on: its F1 against its teachers' spans.
    agreement: float | None = None

    @classmethod
    def of(cls, folder: Path, record: dict[str, Any], metrics: dict[str, Any]) -> "Result":
        run = _validate(folder / RECORD, record, Run)
        parsed = _validate(folder / METRICS, metrics, _Metrics)
        scores = {split: score for split in SPLITS if (score := getattr(parsed, split))}
        return cls(folder, run, scores, parsed.members, parsed.agreement)

    def _file(self, part: str, split: str) -> Path:
        name = f"{part}/{split}.jsonl"
        self.require_unchanged(name)
        return self.folder / name

    def require_unchanged(self, name: str) -> None:
        path = self.folder / name
        if not path.is_file():
            raise Damaged(f"{path} is missing. {_ADVICE}")
        if name in self.run.files and changed_files(self.folder, {name: self.run.files[name]}):
            raise Damaged(f"{path} has changed since it was written. {_ADVICE}")

    def records(self, split: str) -> tuple[list[Example], list[Example]]:
        """The gold, and the predictions."""
        gold, predicted = (read_native(self._file(p, split)) for p in ("gold", "predictions"))
        if len(gold) != len(predicted):
            raise Damaged(f"{self.folder} has lost records of {split}. {_ADVICE}")
        return gold, predicted

    def gold_digest(self, split: str) -> str:
        return digest_path(self._file("gold", split))


def find_results(folder: Path) -> tuple[list[Result], list[str]]:
    """The steps in a results folder, an experiment's or a step's, and notes on those left out."""
    advice = "Run a manifest first, or name the folder that holds its results."
    if not folder.is_dir():
        fault = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {fault}. {advice}")
    faults: list[str] = []
    steps = _find_steps(folder, (), faults)
    if not steps:
        raise InputError("\n".join(faults) or f"{folder} holds no finished steps. {advice}")
    notes = [f"left out: {fault}" for fault in faults]
    for note in notes:
        log.warning("%s", note)
    return sorted(_mark_stale(steps), key=lambda result: result.run.rank), notes


def _find_steps(folder: Path, names: tuple[str, ...], faults: list[str]) -> list[Result]:
    """Search two levels deep. `names` is the path from the top folder to this one."""
    try:
        if (folder / RECORD).exists() or (folder / METRICS).exists():
            try:
                return [_named_by_folder(read_result(folder), names)]
            except InputError as error:
                stray = f"{folder / METRICS} has no {RECORD} beside it, so it is of no step."
                faults.append(str(error) if (folder / RECORD).exists() else stray)
        inner = (
            sorted(entry for entry in folder.iterdir() if entry.is_dir()) if len(names) < 2 else []
        )
    except OSError as error:
        faults.append(unreadable(folder, error))
        return []
    shown = (entry for entry in inner if not entry.name.startswith("."))
    return [step for entry in shown for step in _find_steps(entry, (*names, entry.name), faults)]


def _named_by_folder(result: Result, names: tuple[str, ...]) -> Result:
    """Give a copied or renamed result its folder's name, so that table rows stay distinct."""
    place = dict(zip(("step", "experiment"), reversed(names), strict=False))
    run = result.run.model_copy(update=place)
    # Some file systems change the case or the Unicode normal form of a name.
    old, new = (normalize("NFC", each.title).casefold() for each in (result.run, run))
    return (
        result
        if old == new
        else replace(result, run=run.with_note(f"copied from {result.run.title}"))
    )


def _mark_stale(steps: list[Result]) -> list[Result]:
    """Add a note to each step whose upstream result or gold split has since changed."""
    runs: dict[Path, Run | None] = {step.folder.resolve(): step.run for step in steps}
    changes: dict[Path, list[str]] = {}

    def run_in(folder: Path) -> Run | None:
        if folder not in runs:
            try:
                runs[folder] = _validate(folder / RECORD, read_record(folder), Run)
            except InputError:
                runs[folder] = None  # A missing or damaged step does not make others stale.
        return runs[folder]

    def changed(folder: Path, run: Run) -> list[str]:
        if folder not in changes:
            found, used = changes.setdefault(folder, []), run.ingredients.upstream
            for index, name in enumerate(run.needs):
                # If a step is used twice, the lengths differ and positions do not correspond.
                expected = used[index : index + 1] if len(used) == len(run.needs) else used
                if need := run_in(folder.parent / name):
                    is_replaced = expected and need.output not in expected
                    found += [name] if is_replaced else changed(folder.parent / name, need)
        return list(dict.fromkeys(changes[folder]))

    def data_key(step: Result) -> tuple[Path, str]:
        return step.folder.parent, repr((step.run.data, step.run.corpus.limit))

    scored = (step for step in steps if step.scores)
    by_age = sorted(scored, key=lambda step: (step.folder / METRICS).stat().st_mtime)
    newest = {data_key(step): step.run for step in by_age}
    marked = []
    for step in steps:
        run, latest = step.run, newest.get(data_key(step), step.run)
        shared = (step.scores.keys() & run.splits.keys() & latest.splits.keys()) - {"oof"}
        if names := ", ".join(changed(step.folder.resolve(), run)):
            run = run.with_note(f"stale: made from an earlier {names}")
        elif splits := sorted(s for s in shared if run.splits[s] != latest.splits[s]):
            run = run.with_note(f"stale: scored on an earlier {' and '.join(splits)} split")
        marked.append(replace(step, run=run))
    return marked


def read_result(folder: Path) -> Result:
    result = Result.of(folder, read_record(folder), read_json(folder / METRICS))
    result.require_unchanged(METRICS)
    return result


def read_declaration(file: Path, part: str = "predictions") -> Declaration:
    """The step's metadata if `file` is in a step's subfolder `part`, or else empty metadata."""
    folder = file.absolute().parent
    if folder.name != part or not (folder.parent / RECORD).exists():
        return Declaration()
    return _validate(folder.parent / RECORD, read_record(folder.parent), Declaration)


def read_record(folder: Path) -> dict[str, Any]:
    """The whole of run.json."""
    content = read_json(folder / RECORD)
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{folder / RECORD} has format {version}, and this runexp reads up to format {FORMAT}. "
            "Upgrade runexp to read it."
        )
    return content


def _validate(path: Path, content: dict[str, Any], schema: type[_S]) -> _S:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}"
            for fault in error.errors()
        )
        raise Damaged(f"{path} is damaged ({faults}). {_ADVICE}") from None


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise Damaged(f"{path} is missing. {_ADVICE}") from None
    except OSError as error:
        raise InputError(unreadable(path, error)) from None
    except json.JSONDecodeError as error:
        raise Damaged(f"{path}:{error.lineno} is not valid JSON ({error.msg}). {_ADVICE}") from None
    except UnicodeDecodeError:
        raise Damaged(f"{path} is not UTF-8 text. {_ADVICE}") from None
    if not isinstance(content, dict):
        raise Damaged(f"{path} is damaged (it holds no JSON object). {_ADVICE}")
    return content
