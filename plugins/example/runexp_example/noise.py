"""A strategy."""

import numpy as np
from torch import Tensor

from runexp.api.nn import Batch, Embedded, Strategy


class EmbeddingNoise(Strategy):
    def embeddings(self, embedded: Embedded, batch: Batch) -> Tensor:
        vectors, tokens = embedded.vectors, embedded.rows.bincount().tolist()
        # A generator per window gives the same noise however many processes share the step.
        noise = [
            rng.normal(0, self.options.scale, (count, vectors.shape[1]))
            for rng, count in zip(batch.generators("noise"), tokens, strict=True)
        ]
        return vectors + vectors.new_tensor(np.concatenate(noise))
