"""The `tensorboard` tracker."""

import json
from collections.abc import Mapping
from pathlib import Path
from textwrap import indent

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from runexp.api import TrackedStep, Tracker
from runexp_plugins.trackers import TensorboardOptions


class Tensorboard(Tracker):
    """Logs each step to a folder named by its fingerprint, so changed settings get a new one."""

    def __init__(self, options: TensorboardOptions, step: TrackedStep) -> None:
        super().__init__(options, step)
        root = Path(options.folder or step.results / "tensorboard")
        folder = root / step.experiment / f"{step.name}-{step.fingerprint[:8]}"
        # Purge the points that an earlier attempt logged after its checkpoint.
        self._writer = SummaryWriter(str(folder), purge_step=step.resumed_at + 1, flush_secs=10)
        self._writer.flush()
        # An epoch that ended exactly at the checkpoint is logged again, so note what is there.
        old = EventAccumulator(str(folder), {"scalars": 0}).Reload()
        self._recorded = {(name, old.Scalars(name)[-1].step) for name in old.Tags()["scalars"]}
        settings = json.dumps(step.settings, indent=1, ensure_ascii=False)
        # Indented, since TensorBoard reads it as Markdown.
        self._writer.add_text("settings", indent(settings, "    "), step.resumed_at + 1)

    def log(self, figures: Mapping[str, float], at: int) -> None:
        for name, value in figures.items():
            if at != self.step.resumed_at or (name, at) not in self._recorded:
                self._writer.add_scalar(name, value, at)

    def close(self, finished: bool) -> None:
        self._writer.close()
