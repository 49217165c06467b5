"""The wording of the `prompted` head's prompts."""

import logging
import math
from collections.abc import Sequence

from runexp.api import Example, InputError, PromptDecoder
from runexp.api.formats import is_unspaced, suggest
from runexp_plugins.heads import PromptedOptions
from runexp_plugins.heads.pointer_decoding import PointerDecoder

log = logging.getLogger("runexp")


class PromptedDecoder(PointerDecoder, PromptDecoder):
    """Builds the prompts, and decodes the pointers that answer them."""

    def explain_scores(self) -> str:
        return (
            f"{super().explain_scores()} The last axis has only the label that the prompt asks "
            "for. A window is the prompt's positions, a colon, and then the text's."
        )

    def prompt(self, label: str, subject: str | None) -> str:
        """Relation prompts follow the wording of UIE's Chinese and English data."""
        words: str = self.options.prompts.get(label, label)
        if subject is None:
            return words
        return f"{subject}的{words}" if is_unspaced([words]) else f"{words} of {subject}"

    def negatives(self, positives: int) -> int:
        # A text with no entities counts as having one positive, so that it still gets negatives.
        return math.ceil(self.options.negative_ratio * max(1, positives))


def check_prompts(options: PromptedOptions, train: Sequence[Example]) -> PromptedOptions:
    labels = {span.label for example in train for span in example.spans or ()}
    by_prompt: dict[str, str] = {}
    for label in sorted(labels):
        words = options.prompts.get(label, label)
        if (other := by_prompt.setdefault(words, label)) != label:
            raise InputError(
                f'the labels "{other}" and "{label}" both have the prompt "{words}", so the model '
                "could not tell them apart. Reword one in head.prompts, or merge them with "
                "data.rename."
            )
    if unknown := sorted(options.prompts.keys() - labels):
        log.warning(
            "head.prompts describes what is no label of train, and so is not learnt: %s. %s",
            *(", ".join(unknown), suggest(unknown[0], labels)),
        )
    return options
