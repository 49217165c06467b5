"""The pluggy surface: one hook."""

from collections.abc import Iterable

import pluggy

from runexp.api.specs import Spec

PROJECT = "runexp"
hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def runexp_plugins() -> Iterable[Spec]:
    """Return a spec for each plugin that this module provides, of any kinds."""
    raise NotImplementedError
