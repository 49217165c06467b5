"""Reading what a finished step says about itself: its run.json and metrics.json."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from runexp.errors import InputError

FORMAT = 1

_REMEDY = "Delete the step's folder, and run its manifest again."


class _Part(BaseModel):
    """The keys that are read here. The files hold others."""

    model_config = ConfigDict(extra="ignore", frozen=True, defer_build=True)


class Corpus(_Part):
    name: str
    synthetic: bool = False
    credit: str | None = None
    limit: int | None = None


class Runtime(_Part):
    f1: float | None
    megabytes: float
    texts_per_second: float


class Export(_Part):
    torch: Runtime
    onnx: Runtime


class Run(_Part):
    kind: str
    experiment: str
    step: str
    order: int
    corpus: Corpus
    fitted_on: str | None = None
    note: str = ""
    seconds: float | None = None
    export: Export | None = None


class Ratios(_Part):
    precision: float
    recall: float
    f1: float


class _Metrics(_Part):
    dev: Ratios | None = None
    test: Ratios | None = None


class _Declaration(_Part):
    labels: tuple[str, ...] | None = None


SPLITS = tuple(_Metrics.model_fields)

_P = TypeVar("_P", bound=_Part)


def read_run(folder: Path) -> Run:
    return _read(folder / "run.json", Run)


def read_labels(folder: Path) -> tuple[str, ...] | None:
    return _read(folder / "run.json", _Declaration).labels


def read_scores(folder: Path) -> dict[str, Ratios]:
    """The span scores of each split that has them."""
    metrics = _read(folder / "metrics.json", _Metrics)
    return {split: ratios for split, ratios in metrics if ratios is not None}


def read_record(folder: Path) -> dict[str, Any]:
    """The whole of run.json."""
    return _load_current(folder / "run.json")


def _load_current(path: Path) -> dict[str, Any]:
    content = _load(path)
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path} has format {version}, and this runexp reads up to format {FORMAT}. "
            "Upgrade runexp to read it."
        )
    return content


def _read(path: Path, part: type[_P]) -> _P:
    content = _load_current(path)
    try:
        return part.model_validate(content)
    except ValidationError as error:
        faults = "; ".join(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].lower()}"
            for fault in error.errors()
        )
        raise InputError(f"{path} is damaged ({faults}). {_REMEDY}") from None


def _load(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise InputError(f"{path} is missing. {_REMEDY}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno} is not valid JSON ({error.msg}). {_REMEDY}"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. {_REMEDY}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged (it holds no JSON object). {_REMEDY}")
    return content
