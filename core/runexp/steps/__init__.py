"""The kinds of step. Each is a subclass of `base.Step` in a module of this package."""

import pkgutil
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from runexp.manifest.layers import IN_MEMORY
from runexp.manifest.steps import Manifest
from runexp.manifest.validation import check_manifest
from runexp.steps.base import Step


def kinds() -> list[type[Step]]:
    """Every class here that names a section, in the order in which their steps are listed."""
    modules = (
        import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)
    )
    classes = {v for module in modules for v in vars(module).values() if isinstance(v, type)}
    named = (kind for kind in classes if issubclass(kind, Step) and "section" in vars(kind))
    return sorted(named, key=lambda kind: (kind.order, kind.section))


def load_manifest(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | Iterable[str] = (),
    data: str | Path | Mapping[str, Any] | None = None,
    path: Path = IN_MEMORY,
) -> Manifest[Step]:
    source = Path(source) if isinstance(source, str) else source
    return check_manifest(source, kinds(), overrides, data, path)
