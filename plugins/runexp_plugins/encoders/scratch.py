"""A randomly initialised BERT, with a word-level vocabulary built from the corpus."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import transformers

from runexp.api import Pieces
from runexp_plugins.encoders import HEAD_SIZE, TransformerOptions

log = logging.getLogger("runexp")

SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
LAYERS = 4


def new_bert(options: TransformerOptions, texts: Sequence[Pieces]) -> tuple[Any, Any]:
    """The model and its tokenizer."""
    assert options.size is not None
    # Whole positions and no subwords: the digits of an anonymised token id mean nothing.
    counts = Counter(piece.strip() for text in texts for piece in text if piece.strip())
    words = [word for word, _ in counts.most_common(options.vocabulary_size - len(SPECIAL))]
    log.info("the new vocabulary has %d of the corpus's %d words", len(words), len(counts))
    vocabulary = {word: index for index, word in enumerate((*SPECIAL, *words))}
    dropout = 0.1 if options.dropout is None else options.dropout
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=options.size,
        intermediate_size=4 * options.size,
        num_attention_heads=options.size // HEAD_SIZE,
        num_hidden_layers=options.layers or LAYERS,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
    )
    model = transformers.BertModel(config, add_pooling_layer=False)
    return model, transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)
