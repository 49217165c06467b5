"""Train, vote and ship span extractors from one TOML manifest."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from runexp.errors import InputError, RunError, explain_missing_dependency

# ONNX Runtime reads this as it is imported. Otherwise it writes a device id to the home folder.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
if TYPE_CHECKING:
    from runexp.automl.auto import auto as auto
    from runexp.ensemble.files import vote as vote
    from runexp.evaluation.files import score_files
    from runexp.exporting.export import export as export
    from runexp.labelling.audit import audit as audit
    from runexp.labelling.selection import select as select
    from runexp.linking.linker import Linker as Linker
    from runexp.pipeline.runner import run as run
    from runexp.prediction.evaluating import evaluate as evaluate
    from runexp.prediction.files import predict as predict
    from runexp.prediction.linked import link as link
    from runexp.prediction.model import Model as Model
    from runexp.prediction.model import load as load
    from runexp.records import Example as Example
    from runexp.records import Span as Span
    from runexp.redaction.files import redact as redact
    from runexp.reporting.report import report as report
    from runexp.reporting.tables import results as results
    from runexp.serving.server import serve as serve

    score = score_files

# The module of each public name. It is imported on first use, to keep start-up fast.
_MODULES = {
    "Example": "records",
    "Span": "records",
    "report": "reporting.report",
    "results": "reporting.tables",
    "load": "prediction.model",
    "Model": "prediction.model",
    "auto": "automl.auto",
    "run": "pipeline.runner",
    "export": "exporting.export",
    "evaluate": "prediction.evaluating",
    "predict": "prediction.files",
    "link": "prediction.linked",
    "Linker": "linking.linker",
    "redact": "redaction.files",
    "audit": "labelling.audit",
    "select": "labelling.selection",
    "serve": "serving.server",
    "vote": "ensemble.files",
    "score": "evaluation.files:score_files",
}
__all__ = ["InputError", "RunError", *_MODULES]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'runexp' has no attribute {name!r}")
    module, _, attribute = _MODULES[name].partition(":")
    with explain_missing_dependency():
        return getattr(import_module(f"runexp.{module}"), attribute or name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
