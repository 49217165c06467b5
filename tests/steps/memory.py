"""A whole kind of step: [memories.NAME] recalls the mentions of its train split."""

import json
import re
from dataclasses import replace

from runexp import Span
from runexp.api import StepName
from runexp.manifest.steps import StepSettings
from runexp.steps.base import Step


class MemorySettings(StepSettings):
    shortest: int | None = None
    fold_case: bool = False
    after: StepName | None = None


class Memory(Step):
    kind, section = "memory", "memories"
    Settings = MemorySettings
    offers = ("predictions",)
    consumes = {"after": "predictions"}  # noqa: RUF012
    learns_labels = True

    def splits(self, datasets):
        return datasets.splits(self)

    def reads(self, dataset):
        return ["train"]

    def resolved_defaults(self, dataset):
        many = "unlabelled" in dataset.splits and self.settings.shortest is None
        return {"shortest": 4} if many else {}

    def describe(self, datasets):
        yield "It recalls the mentions of train."

    def compute(self, context):
        dataset = context.datasets.of(self)
        shortest = self.resolved_defaults(dataset).get("shortest", self.settings.shortest or 0)
        spans = ((e.text[s.start : s.end], s) for e in dataset.splits["train"] for s in e.spans)
        known = {mention: span.label for mention, span in spans if len(mention) >= shortest}
        (model := context.workspace.output / "model").mkdir()
        (model / "mentions.json").write_text(json.dumps(known))
        return {"metrics": {"mentions": len(known)}}

    def predict(self, context, model, splits):
        known = json.loads((model / "mentions.json").read_text())

        def label(example):
            found = re.finditer("|".join(known), example.text)
            return replace(example, spans=tuple(Span(*m.span(), known[m[0]]) for m in found))

        context.workspace.write_predictions({n: list(map(label, s)) for n, s in splits.items()})
