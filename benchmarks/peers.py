"""The same work with transformers alone, as its token-classification guide sets it up."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from ours import LEARNING_RATE
from transformers.trainer_pt_utils import LengthGroupedSampler

from runexp import Example

IGNORED = -100


class Peer:
    def __init__(self, model: str, layers: int, train: Sequence[Example], scratch: Path) -> None:
        labels = sorted({span.label for example in train for span in example.spans or ()})
        tags = ["O", *(f"{part}-{label}" for label in labels for part in "BI")]
        self._numbers, self._scratch = {tag: number for number, tag in enumerate(tags)}, scratch
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(model)
        self._model = transformers.AutoModelForTokenClassification.from_pretrained(
            model,
            num_hidden_layers=layers,
            id2label=dict(enumerate(tags)),
            label2id=self._numbers,
            dtype=torch.float32,
        )
        self._pipeline = transformers.pipeline(
            "token-classification",
            self._model,
            tokenizer=self._tokenizer,
            aggregation_strategy="simple",
            device="cpu",
        )

    def _encode(self, examples: Sequence[Example]) -> list[dict[str, Any]]:
        """A word for each character, which is how an entity can end inside a run of digits."""
        encoded = self._tokenizer([list(e.text) for e in examples], is_split_into_words=True)
        rows = []
        for index, example in enumerate(examples):
            tags = ["O"] * len(example.text)
            for span in example.spans or ():
                tags[span.start : span.end] = [f"I-{span.label}"] * (span.end - span.start)
                tags[span.start] = f"B-{span.label}"
            words = encoded.word_ids(index)
            labels = [IGNORED if word is None else self._numbers[tags[word]] for word in words]
            rows.append({"input_ids": encoded["input_ids"][index], "labels": labels})
        return rows

    def grouped_sample(self, train: Sequence[Example], batch: int, steps: int) -> list[Example]:
        """Batches of the Trainer's own length grouping over all of train, from short to long."""
        lengths = [len(row["input_ids"]) for row in self._encode(train)]
        source = torch.Generator().manual_seed(0)
        order = list(LengthGroupedSampler(batch, lengths=lengths, generator=source))
        batches = [order[at : at + batch] for at in range(0, len(order) - batch + 1, batch)]
        batches.sort(key=lambda own: max(lengths[index] for index in own))
        chosen = (batches[int((step + 0.5) * len(batches) / steps)] for step in range(steps))
        return [train[index] for own in chosen for index in own]

    def train(self, examples: Sequence[Example], batch: int, shuffle: bool) -> None:
        arguments = transformers.TrainingArguments(
            str(self._scratch),
            per_device_train_batch_size=batch,
            num_train_epochs=1,
            learning_rate=LEARNING_RATE,
            train_sampling_strategy="random" if shuffle else "sequential",
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
            use_cpu=True,
        )
        collator = transformers.DataCollatorForTokenClassification(self._tokenizer)
        transformers.Trainer(self._model, arguments, collator, self._encode(examples)).train()

    def predict(self, texts: list[str], batch: int) -> Any:
        self._model.eval()
        return self._pipeline(texts, batch_size=batch)
