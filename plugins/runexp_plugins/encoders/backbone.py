"""Running a Hugging Face encoder without padding.

A batch goes through the model as one row of real tokens. Only attention sees a padded layout.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from runexp.api.nn import NO_TAP, Tap, on_host, upload
from runexp.api.nn import dropout as fast_dropout

log = logging.getLogger("runexp")

UNPADDED = "runexp_unpadded"
# Matrix kernels are compiled and cached for each shape, so the row's length is rounded up.
ROW_MULTIPLE = 16


@dataclass(frozen=True)
class _Packing:
    real: Tensor  # (batch, token)
    # For each padded slot, its index in the packed row. Padding points at a real token, masked.
    spread: Tensor  # (batch * token,)
    gather: Tensor  # (packed,)

    def pad(self, packed: Tensor) -> Tensor:
        """From (packed, head, channel) to (batch, head, token, channel)."""
        return packed.index_select(0, self.spread).unflatten(0, self.real.shape).transpose(1, 2)


def _attend(
    module: nn.Module,
    query: Tensor,  # (1, head, packed, channel)
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packing: _Packing,
    dropout: float = 0.0,
    scaling: float | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    # The short test batch in `Backbone` would not reveal that a sliding window is ignored.
    if attention_mask is not None or others.get("sliding_window"):
        raise NotImplementedError("its attention has a pattern of its own")
    query, key, value = (packing.pad(part[0].transpose(0, 1)) for part in (query, key, value))
    visible = packing.real[:, None, None, :]
    if dropout and query.device == torch.device("cpu"):
        # With dropout, torch has no fused kernel on the CPU, and its fallback is slower than this.
        logits = query @ key.transpose(2, 3) * (scaling or query.shape[-1] ** -0.5)
        attended = (
            fast_dropout(logits.masked_fill(~visible, -torch.inf).softmax(-1), dropout) @ value
        )
    else:
        attended = nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask=visible, dropout_p=dropout, scale=scaling
        )
    return attended.transpose(1, 2).flatten(0, 1).index_select(0, packing.gather)[None], None


AttentionInterface.register(UNPADDED, _attend)


class Backbone(nn.Module):
    """A Hugging Face model, run without padding if a test batch shows that the output is equal."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        # RoBERTa-style models number their positions from just after the padding index.
        padding = getattr(getattr(model, "embeddings", None), "padding_idx", None)
        self.first_position = 0 if padding is None else padding + 1
        self._padded_attention = model.config._attn_implementation
        real = torch.arange(7) < torch.tensor([[4], [7], [2]])
        ids = torch.arange(21).view(3, 7) % self.table.num_embeddings
        self.model.eval()
        self._has_embedding_layer = self._finds_embedding_layer(ids, real)
        self.unpadded = self._matches_unpadded(ids, real)

    @property
    def reads_both_ways(self) -> bool:
        """Whether the first token's output depends on those after it."""
        ids = torch.tensor([[5, 6, 7], [5, 8, 9]]) % self.table.num_embeddings
        with torch.no_grad():
            one, other = self._padded(ids, torch.ones_like(ids, dtype=torch.bool), NO_TAP)[:, 0]
        return not torch.allclose(one, other, atol=1e-6)

    def _finds_embedding_layer(self, ids: Tensor, real: Tensor) -> bool:
        """Whether `model.embeddings` is a module that is called once, with one output per token."""
        layer, outputs = getattr(self.model, "embeddings", None), []
        if not isinstance(layer, nn.Module):
            return False
        with torch.no_grad(), layer.register_forward_hook(lambda *call: outputs.append(call[2])):
            self.model(inputs_embeds=self.table(ids), attention_mask=real.long())
        return [getattr(output, "shape", ())[:2] for output in outputs] == [ids.shape]

    def _matches_unpadded(self, ids: Tensor, real: Tensor) -> bool:
        with torch.no_grad():
            expected = self._padded(ids, real, NO_TAP)[real]
            try:
                found = self._packed(ids, real, NO_TAP)[0][: len(expected)]
            except (TypeError, ValueError, RuntimeError, IndexError) as error:
                log.debug("this architecture runs with padding: %s", error)
                return False
        return torch.allclose(found, expected, atol=1e-4 * float(expected.abs().max()))

    @property
    def table(self) -> nn.Embedding:
        return self.model.get_input_embeddings()

    def forward(self, ids: Tensor, real: Tensor, places: Tensor, tap: Tap = NO_TAP) -> Tensor:
        """(batch, place, size): the outputs at `places`, which index each row's tokens."""
        if self.unpadded and not torch.compiler.is_exporting():
            hidden, spread = self._packed(ids, real, tap)
            wanted = spread.view(real.shape).gather(1, places)
            return hidden.index_select(0, wanted.flatten()).unflatten(0, places.shape)
        hidden = self._padded(ids, real, tap)
        return hidden.gather(1, places[..., None].expand(-1, -1, hidden.shape[-1]))

    def _use(self, attention: str) -> None:
        if self.model.config._attn_implementation != attention:
            self.model.config._attn_implementation = attention

    def _padded(self, ids: Tensor, real: Tensor, tap: Tap) -> Tensor:
        self._use(self._padded_attention)
        vectors = tap.lookup(self.table(ids), ids, real)
        change = None if tap is NO_TAP else lambda embedded: tap.output(embedded, ids, real)
        return self._run(vectors, change, attention_mask=real.long())

    def _packed(self, ids: Tensor, real: Tensor, tap: Tap) -> tuple[Tensor, Tensor]:
        self._use(UNPADDED)
        gather = upload(np.flatnonzero(on_host(real)), real.device)
        vectors = tap.lookup(self.table(ids.flatten()[gather]), ids, real)
        tokens, filler = len(gather), -len(gather) % ROW_MULTIPLE

        def row(packed: Tensor) -> Tensor:
            return nn.functional.pad(packed, (0, 0, 0, filler))[None]

        gather = nn.functional.pad(gather, (0, filler))
        packing = _Packing(real, real.flatten().cumsum(0) - 1, gather)
        positions = gather % real.shape[1] + self.first_position
        hidden = self._run(
            row(vectors),
            None if tap is NO_TAP else lambda x: row(tap.output(x[0, :tokens], ids, real)),
            position_ids=positions[None],
            packing=packing,
        )
        return hidden[0], packing.spread

    def _run(
        self, vectors: Tensor, change: Callable[[Tensor], Tensor] | None, **inputs: Any
    ) -> Tensor:
        """Run the model, applying `change` to the output of its embedding layer."""
        if change is None:
            # Prediction sets no hook, which would act on other threads' batches too.
            return self.model(inputs_embeds=vectors, **inputs)[0]
        if not self._has_embedding_layer:
            return self.model(inputs_embeds=change(vectors), **inputs)[0]
        with self.model.embeddings.register_forward_hook(lambda *call: change(call[2])):
            return self.model(inputs_embeds=vectors, **inputs)[0]
