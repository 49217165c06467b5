"""Teacher models: earlier steps' models, for strategies such as distillation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from runexp.api.nn import Batch, Scores
from runexp.api.registry import Registry
from runexp.logs import log
from runexp.models.folder import read_description
from runexp.models.loading import open_model
from runexp.models.network import Network
from runexp.models.neural import SingleModel
from runexp.records import Example
from runexp.text.windows import Window
from runexp.training.task import Task

TEXTS_BETWEEN_CHECKS = 500


@dataclass(frozen=True)
class Teachers:
    """Implements `runexp.api.nn.Upstream`."""

    folders: dict[str, Path]
    registry: Registry
    student: Task
    device: torch.device
    # Every rank calls this together. It raises if training is to stop.
    check_stop: Callable[[], None] = lambda: None

    def folder(self, step: str) -> Path:
        return self.folders[step]

    def predict(self, step: str, examples: Sequence[Example]) -> list[Example]:
        # With no device named, a torch model takes this rank's GPU and an export takes the CPU.
        device = "cpu" if self.device.type == "cpu" else None
        model = open_model(self.folder(step), self.registry, device)
        if others := sorted(set(model.labels) - set(self.student.description.labels)):
            log.warning("these labels of %s are not in train, and are not learnt: %s", step, others)
        predicted: list[Example] = []
        for start in range(0, len(examples), TEXTS_BETWEEN_CHECKS):
            self.check_stop()
            predicted += model.stream(examples[start : start + TEXTS_BETWEEN_CHECKS])
        return predicted

    def scorer(self, step: str, examples: Sequence[Example]) -> Callable[[Batch], Scores] | None:
        description = read_description(self.folder(step), self.registry)
        if not isinstance(description, SingleModel) or description.runtime != "torch":
            kinds = {"vote": "an ensemble", "onnx": "an export", "llm": "a language model"}
            kind = kinds.get(description.runtime, "rules")
            log.info("%s gives spans and no scores, because it is %s", step, kind)
            return None
        teacher = Network.load(description, self.folder(step))
        if cause := self._mismatch(teacher, examples):
            log.info("%s gives spans and no scores, because %s", step, cause)
            return None
        teacher.to(self.device)

        def score(batch: Batch) -> Scores:
            encoded = Batch.of(batch.windows, (), teacher.encoder.tokenizer, self.device)
            with torch.no_grad():
                return teacher(encoded.inputs, encoded.mask)

        return score

    def _mismatch(self, teacher: Network, examples: Sequence[Example]) -> str | None:
        """Why the teacher's logits do not line up with the student's, or None if they do."""
        student = self.student.model
        assert isinstance(student, Network)
        theirs, ours = teacher.description, student.description
        assert theirs.head is not None and ours.head is not None
        if theirs.head.spec.scores != ours.head.spec.scores:
            return "it has another kind of head"
        if theirs.published:
            return "it has a scheme of tags of its own"
        is_alike = theirs.labels == ours.labels and teacher.head.classes == student.head.classes
        if any(theirs.relabelling) or not is_alike:
            return "it has other labels"
        if (theirs.positions, theirs.normalise) != (ours.positions, ours.normalise):
            return "it has another rule for positions or normalising"
        if theirs.decoder().queries("") != ours.decoder().queries(""):
            return "it has other prompts"
        tokenizer = teacher.encoder.tokenizer
        windows = [window for e in examples for window in self.student.windows(e)]
        if any(sum(map(tokenizer.cost, w.pieces)) > tokenizer.limit for w in windows):
            return "some windows are too long for it (a lower `max_length` would mend that)"
        longest = max(windows, key=lambda window: len(window.pieces), default=None)
        if longest and _layout(teacher, longest) != _layout(student, longest):
            return "its head scores other spans (see `max_width` or `multi_label`)"
        return None


def _layout(network: Network, window: Window) -> tuple[torch.Size, bool]:
    batch = Batch.of([window], (), network.encoder.tokenizer, network.device)
    with torch.no_grad():
        scores = network(batch.inputs, batch.mask)
    return scores.logits.shape, scores.exclusive
