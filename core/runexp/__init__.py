"""Train, vote and ship span extractors from one TOML manifest."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from runexp.errors import InputError, RunError, explain_missing_dependency

# ONNX Runtime reads this as it is imported. Otherwise it writes a device id to the home folder.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "Example",
    "InputError",
    "Model",
    "RunError",
    "Span",
    "audit",
    "auto",
    "evaluate",
    "export",
    "load",
    "predict",
    "report",
    "results",
    "run",
    "score",
    "select",
    "serve",
    "vote",
]

if TYPE_CHECKING:
    from runexp.automl.search import auto
    from runexp.ensemble.files import vote
    from runexp.evaluation.files import score_files as score
    from runexp.exporting.export import export
    from runexp.labelling.audit import audit
    from runexp.labelling.selection import select
    from runexp.pipeline.runner import run
    from runexp.prediction.evaluating import evaluate
    from runexp.prediction.files import predict
    from runexp.prediction.model import Model, load
    from runexp.records import Example, Span
    from runexp.reporting.report import report
    from runexp.reporting.tables import results
    from runexp.serving.server import serve

# The module of each public name. It is imported on first use, to keep start-up fast.
_MODULES = {
    "Example": "records",
    "Span": "records",
    "report": "reporting.report",
    "results": "reporting.tables",
    "load": "prediction.model",
    "Model": "prediction.model",
    "auto": "automl.search",
    "run": "pipeline.runner",
    "export": "exporting.export",
    "evaluate": "prediction.evaluating",
    "predict": "prediction.files",
    "audit": "labelling.audit",
    "select": "labelling.selection",
    "serve": "serving.server",
    "vote": "ensemble.files",
    "score": "evaluation.files:score_files",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'runexp' has no attribute {name!r}")
    module, _, attribute = _MODULES[name].partition(":")
    with explain_missing_dependency():
        return getattr(import_module(f"runexp.{module}"), attribute or name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
