"""Clark, Luong, Le and Manning, "ELECTRA: Pre-training Text Encoders as Discriminators Rather
Than Generators", ICLR 2020."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from runexp.api import InputError, Pieces, checkpoint
from runexp.api.nn import NO_TAP, Batch, Objective, Outcome, Tap, linear
from runexp_plugins.encoders.backbone import Backbone
from runexp_plugins.encoders.pretrained import read_model
from runexp_plugins.encoders.transformer import Transformer
from runexp_plugins.objectives import ElectraOptions
from runexp_plugins.objectives.masking import (
    Masking,
    all_places,
    choose_masks,
    log_frequencies,
    mask_token,
)

# As in the paper, this share of the chosen tokens is masked. The rest stay visible.
HIDDEN_SHARE = 0.85


class Electra(Objective):
    """Teaches the encoder to tell which tokens a generator has replaced."""

    encoder: Transformer

    def __init__(self, options: ElectraOptions, encoder: Transformer, texts: Sequence[Pieces]):
        super().__init__()
        self.options, self.encoder = options, encoder
        self.mask_id = mask_token(encoder)
        generator = self._published() if options.generator else self._new(texts)
        generator.electra.set_input_embeddings(encoder.backbone.table)
        self.generator = Backbone(generator.electra)
        self.to_embedding = generator.generator_predictions
        self.vocabulary_bias = generator.generator_lm_head.bias
        size = encoder.size
        self.detector = nn.Sequential(nn.Linear(size, size), nn.GELU(), nn.Linear(size, 1))
        prior = math.log(options.mask_rate / (1 - options.mask_rate))
        nn.init.constant_(self.detector.get_parameter("2.bias"), prior)

    def _new(self, texts: Sequence[Pieces]) -> Any:
        table, size = self.encoder.backbone.table, self.options.generator_size
        layout = self.encoder.tokenizer.layout
        config = transformers.ElectraConfig(
            vocab_size=table.num_embeddings,
            embedding_size=table.embedding_dim,
            hidden_size=size,
            intermediate_size=4 * size,
            num_hidden_layers=self.options.generator_layers,
            num_attention_heads=4,
            max_position_embeddings=layout.limit + len(layout.before) + len(layout.after),
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        )
        generator = transformers.ElectraForMaskedLM(config)
        with torch.no_grad():
            generator.generator_lm_head.bias.copy_(log_frequencies(self.encoder, texts))
        return generator

    def _published(self) -> Any:
        name = self.options.generator
        assert name is not None
        folder = checkpoint(name, "weights")
        generator, missing = read_model(transformers.AutoModelForMaskedLM, folder, None, None)
        if generator.config.model_type != "electra" or missing:
            raise InputError(f"`generator` is {name}, which is no ELECTRA generator. Name one.")
        theirs, ours = generator.get_input_embeddings().weight, self.encoder.backbone.table.weight
        if theirs.shape != ours.shape:
            raise InputError(
                f"the generator {name} has embeddings of shape {tuple(theirs.shape)}, and the "
                f"encoder {tuple(ours.shape)}. They share them, so give a published pair."
            )
        return generator

    def new_parameters(self) -> Iterable[nn.Parameter]:
        return self.detector.parameters() if self.options.generator else super().new_parameters()

    def _generate(self, ids: Tensor, real: Tensor, masking: Masking) -> tuple[Tensor, Tensor]:
        """The generator's loss at each masked token, and the token that it samples there."""
        at = (masking.rows, masking.columns)
        shown = torch.where(masking.draws[:, 0] < HIDDEN_SHARE, self.mask_id, ids[at])
        hidden = self.generator(ids.index_put(at, shown), real, all_places(ids))[at]
        logits = linear(
            self.to_embedding(hidden), self.encoder.backbone.table.weight, self.vocabulary_bias
        ).float()  # (masked, vocabulary)
        cumulative = logits.detach().softmax(-1).cumsum(-1)
        sampled = torch.searchsorted(cumulative, masking.draws[:, 1:] * cumulative[:, -1:])
        return nn.functional.cross_entropy(logits, ids[at], reduction="none"), sampled.squeeze(1)

    def forward(self, batch: Batch, tap: Tap = NO_TAP) -> Outcome:
        ids, real = batch.inputs["ids"], batch.inputs["real"]
        masking = choose_masks(batch, self.encoder, self.options.mask_rate)
        guessing, sampled = self._generate(ids, real, masking)
        corrupted = ids.index_put((masking.rows, masking.columns), sampled)
        hidden = self.encoder.backbone(corrupted, real, all_places(ids), tap)[masking.content]
        # A sample that happens to be the original token counts as original.
        replaced = (corrupted != ids)[masking.content].float()
        detecting = nn.functional.binary_cross_entropy_with_logits(
            self.detector(hidden).squeeze(1).float(), replaced, reduction="none"
        )
        # Each term is a sum whose mean over positions is the published per-token loss.
        losses = guessing.new_zeros(len(ids))
        losses = losses.index_add(0, masking.rows, guessing / self.options.mask_rate)
        weighted = detecting * self.options.discriminator_weight
        losses = losses.index_add(0, masking.content[0], weighted)
        tallies = {
            "guessing": guessing.sum(),
            "masked": torch.ones_like(guessing).sum(),
            "detecting": detecting.sum(),
            "replaced": replaced.sum(),
            "tokens": torch.ones_like(detecting).sum(),
        }
        return Outcome(losses, tallies=tallies)

    def summarise(self, tallies: Mapping[str, float]) -> dict[str, float]:
        rate = tallies["replaced"] / tallies["tokens"]
        return {
            "discriminator_loss": tallies["detecting"] / tallies["tokens"],
            # The best loss of a predictor that ignores the text: the entropy of the rate.
            "constant_guess_loss": -sum(p * math.log(p) for p in (rate, 1 - rate) if p > 0),
            "generator_loss": tallies["guessing"] / tallies["masked"],
            "replaced_rate": rate,
        }
