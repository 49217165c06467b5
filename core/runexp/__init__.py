"""Train, vote and ship span extractors from one TOML manifest."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from runexp.errors import InputError, RunError, explain_missing_dependency

# ONNX Runtime reads this as it is imported. It would write a device id under the user's home.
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
]

if TYPE_CHECKING:
    from runexp.automl.search import auto
    from runexp.evaluation.files import score_files as score
    from runexp.exporting.shipping import export
    from runexp.labelling.audit import audit
    from runexp.labelling.selection import select
    from runexp.models.loading import load
    from runexp.models.predictor import Model
    from runexp.pipeline.runner import run
    from runexp.prediction.evaluating import evaluate
    from runexp.prediction.files import predict
    from runexp.records import Example, Span
    from runexp.reporting.report import report
    from runexp.reporting.tables import results
    from runexp.serving.server import serve

# Imported on first use, so that the command starts at once.
_HOMES = {
    "Example": "records",
    "Span": "records",
    "report": "reporting.report",
    "results": "reporting.tables",
    "load": "models.loading",
    "Model": "models.predictor",
    "auto": "automl.search",
    "run": "pipeline.runner",
    "export": "exporting.shipping",
    "evaluate": "prediction.evaluating",
    "predict": "prediction.files",
    "audit": "labelling.audit",
    "select": "labelling.selection",
    "serve": "serving.server",
    "score": "evaluation.files:score_files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'runexp' has no attribute {name!r}")
    module, _, own_name = _HOMES[name].partition(":")
    with explain_missing_dependency():
        return getattr(import_module(f"runexp.{module}"), own_name or name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
