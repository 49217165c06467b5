"""Trackers: where a step's settings, curves and scores are recorded."""

from importlib.util import find_spec

from runexp.api import InputError, Options, Spec, TrackerSpec, hookimpl


class TensorboardOptions(Options):
    folder: str | None = None
    """The log folder, relative to the current one. By default, `tensorboard` in the results."""


class MlflowOptions(Options):
    uri: str | None = None
    """The tracking URI. By default MLFLOW_TRACKING_URI, or else `mlflow.db` in the results."""
    experiment: str | None = None
    """MLflow's name for the experiment. By default, the manifest's."""


def _spec(name: str, title: str, options: type[Options]) -> TrackerSpec:
    def prepare(options: Options) -> None:
        if find_spec(name) is None:
            raise InputError(
                f'the tracker "{name}" needs the extra of that name. Install runexp again, as in '
                f'`pip install "PATH[{name}]"`, or take the tracker out.'
            )

    return TrackerSpec(
        name=name,
        summary=f"Settings, curves and final scores for {title}",
        options=options,
        factory=f"{__name__}.{name}:{name.capitalize()}",
        prepare=prepare,
    )


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        _spec("tensorboard", "TensorBoard", TensorboardOptions),
        _spec("mlflow", "MLflow", MlflowOptions),
    ]
