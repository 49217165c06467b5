"""Devlin, Chang, Lee and Toutanova, "BERT: Pre-training of Deep Bidirectional Transformers for
Language Understanding", NAACL 2019."""

import copy
import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from runexp.api import InputError, Pieces
from runexp.api.nn import NO_TAP, Batch, Objective, Outcome, Tap
from runexp_plugins.encoders.pretrained import read_model
from runexp_plugins.encoders.transformer import Transformer
from runexp_plugins.objectives import MaskingOptions
from runexp_plugins.objectives.masking import all_places, choose_masks, log_frequencies, mask_token

log = logging.getLogger("runexp")

# As in the paper: of the chosen tokens, 80% are masked, 10% become a random one and 10% stay.
HIDDEN_SHARE, KEPT_SHARE = 0.8, 0.1


class _Identity(nn.Module):
    """Replaces the encoder inside a masked-LM model, so that only its head runs."""

    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=inputs_embeds)


class MaskedLanguageModel(Objective):
    """Trains the encoder to predict masked tokens."""

    encoder: Transformer

    def __init__(self, options: MaskingOptions, encoder: Transformer, texts: Sequence[Pieces]):
        super().__init__()
        self.options, self.encoder = options, encoder
        self.mask_id = mask_token(encoder)
        config, kind = encoder.backbone.model.config, transformers.AutoModelForMaskedLM
        if type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
            raise InputError(f'{config.model_type} has no masked-LM head. Use "electra" instead.')
        if encoder.source is None:
            self.head = kind.from_config(copy.deepcopy(config), attn_implementation="eager")
            self._new = True
        else:
            self.head, missing = read_model(kind, encoder.source, 1, None)
            self._new = bool(missing)
        setattr(self.head, self.head.base_model_prefix, _Identity())
        output = self.head.get_output_embeddings()
        if encoder.source and (kept := encoder.source_ids):
            for parameter in output.parameters():
                parameter.data = parameter.data[list(kept)]
        if getattr(config, "tie_word_embeddings", True):
            output.weight = encoder.backbone.table.weight
        if self._new and output.bias is not None:
            log.info("there is no language-model head to continue from, so one starts anew")
            output.bias.data.copy_(log_frequencies(encoder, texts))

    def new_parameters(self) -> Iterable[nn.Parameter]:
        return super().new_parameters() if self._new else ()

    def forward(self, batch: Batch, tap: Tap = NO_TAP) -> Outcome:
        ids, real = batch.inputs["ids"], batch.inputs["real"]
        masking = choose_masks(batch, self.encoder, self.options.mask_rate)
        at, (action, pick) = (masking.rows, masking.columns), masking.draws.unbind(1)
        words = len(self.encoder.vocabulary)
        shown = torch.where(action < 1 - KEPT_SHARE, (pick * words).long() % words, ids[at])
        shown = torch.where(action < HIDDEN_SHARE, self.mask_id, shown)
        hidden = self.encoder.backbone(ids.index_put(at, shown), real, all_places(ids), tap)[at]
        logits = self.head(inputs_embeds=hidden[None]).logits[0].float()  # (masked, vocabulary)
        each = nn.functional.cross_entropy(logits, ids[at], reduction="none")
        losses = each.new_zeros(len(ids)).index_add(0, masking.rows, each / self.options.mask_rate)
        right = (logits.argmax(1) == ids[at]).sum()
        tallies = {"loss": each.sum(), "right": right, "masked": torch.ones_like(each).sum()}
        return Outcome(losses, tallies=tallies)

    def summarise(self, tallies: Mapping[str, float]) -> dict[str, float]:
        return {
            "masked_loss": tallies["loss"] / tallies["masked"],
            "masked_accuracy": tallies["right"] / tallies["masked"],
        }
