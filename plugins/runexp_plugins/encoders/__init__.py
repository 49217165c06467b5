"""Encoders: from text to a vector for each position."""

from typing import Literal, Self

from pydantic import Field, model_validator

from runexp.api import EncoderChoice, EncoderSpec, InputPath, NameOrPath, Options, Spec, hookimpl

HEAD_SIZE = 64


class TransformerOptions(Options):
    model: NameOrPath | None = None
    """A Hugging Face model's name, with `@REVISION` to pin one, or a folder that holds it."""
    layers: int | None = Field(None, ge=1)
    """Keep only this many of its first layers. A new model has 4 by default."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """Overrides every dropout rate in the model's configuration."""
    freeze_words: bool = False
    """Freeze the token embeddings, which saves time with a large vocabulary."""
    frozen: bool = False
    """Train none of it. On a CPU, each training window is then encoded once, not in each epoch."""
    trim_vocabulary: bool = False
    """Drop the tokens of the scripts that the training text does not use. ASCII always stays."""
    pooling: Literal["first", "mean"] = "first"
    """A position's vector is that of its first token, or the mean of its tokens' vectors."""
    random_weights: bool = False
    """Take only the architecture and the tokenizer of `model`, and download no weights."""
    own_pieces: bool = False
    """Tokenize whole windows, not each position alone. The default for SentencePiece models."""
    tagger: bool = False
    """The model is a token classifier: keep any layers that it has below its classifier."""
    size: int | None = Field(None, ge=HEAD_SIZE, multiple_of=HEAD_SIZE)
    """Instead of `model`: train a new BERT of this hidden size, with the corpus's vocabulary."""
    vocabulary_size: int = Field(30_000, ge=10)
    """The maximum size of a new model's vocabulary. Rarer words become unknown."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.model is None) == (self.size is None):
            raise ValueError(
                "give either `model`, a name or folder to start from, or `size`, the width of a "
                "new model that starts from nothing."
            )
        for key in ("tagger", "frozen", "trim_vocabulary", "random_weights"):
            if self.size and getattr(self, key):
                raise ValueError(f"`{key}` needs a `model`. Remove it.")
        if self.tagger and self.random_weights:
            raise ValueError("`tagger` needs the model's weights. Remove `random_weights`.")
        if self.size and self.freeze_words:
            raise ValueError("`freeze_words` would keep a new model's random table. Remove it.")
        return self


class BilstmOptions(Options):
    size: int = Field(128, ge=1)
    """The hidden size in each direction."""
    layers: int = Field(1, ge=1)
    """The number of LSTM layers."""
    dropout: float = Field(0.2, ge=0, lt=1)
    """The dropout rate for the input of each layer."""
    embedding_size: int = Field(128, ge=1)
    """The size of the word embeddings, unless `vectors` sets it."""
    min_count: int = Field(2, ge=1)
    """Rarer words without a pretrained vector share the embedding for unknown words."""
    lowercase: bool = True
    """Look words up in lower case."""
    spelling: bool = False
    """Also embed each word's shape, prefix and suffixes, which helps with unknown words."""
    vectors: InputPath | None = None
    """Word vectors to start from, as word2vec or GloVe text. All their words are kept."""
    below: EncoderChoice | None = None
    """Stack the LSTM on this encoder, instead of on word embeddings."""

    @model_validator(mode="after")
    def _has_one_input(self) -> Self:
        if self.below and (key := "vectors" if self.vectors else "spelling" * self.spelling):
            raise ValueError(f"`{key}` would go unused, since `below` is its input. Remove one.")
        return self


class HashedOptions(Options):
    size: int = Field(64, ge=1)
    """The size of the embeddings."""
    features: int = Field(15, ge=1)
    """The most features of one position: its word, its shape, its affixes and its 4-grams."""
    rows: int = Field(100_000, ge=1)
    """Keep at most this many features, the commonest of train, and half as many pairs."""
    min_count: int = Field(2, ge=1)
    """Rarer features are left out."""
    pairs: bool = False
    """Also embed each two neighbours. That helps where a word is several positions."""
    dropout: float = Field(0.07, ge=0, lt=0.25)
    """The share of the features that is left out in training. For pairs, it is four times that."""
    start_from: EncoderChoice | None = None
    """A pretrained encoder, whose vector for each word starts its embedding. It is not kept."""


class FusedOptions(Options):
    encoders: tuple[EncoderChoice, ...] = Field(min_length=2)
    """Two or more encoders. Their tokenizers may differ."""


@hookimpl
def runexp_plugins() -> list[Spec]:
    return [
        EncoderSpec(
            name="transformer",
            version=1,
            summary="Any Hugging Face encoder, run without padding outside attention",
            options=TransformerOptions,
            hints=f"{__name__}.hints:for_transformer",
            factory=f"{__name__}.transformer:Transformer",
            tokenizer=f"{__name__}.subwords:load_subwords",
            revision=f"{__name__}.configs:encoder_revision",
            prepare=f"{__name__}.configs:prepare_encoder",
            continued=f"{__name__}.hints:continue_transformer",
        ),
        EncoderSpec(
            name="bilstm",
            version=1,
            summary="A bidirectional LSTM, on a vocabulary of its own or above another encoder",
            options=BilstmOptions,
            hints=f"{__name__}.hints:for_bilstm",
            factory=f"{__name__}.bilstm:Bilstm",
            tokenizer=f"{__name__}.words:load_words",
            prepare=f"{__name__}.vectors:check_vectors",
            continued=f"{__name__}.hints:continue_bilstm",
        ),
        EncoderSpec(
            name="hashed",
            version=1,
            summary="Embeddings of hashed words and n-grams, to put below a BiLSTM",
            options=HashedOptions,
            hints=f"{__name__}.hints:for_hashed",
            factory=f"{__name__}.hashed:Hashed",
            tokenizer=f"{__name__}.ngrams:load_ngrams",
            continued=f"{__name__}.hints:continue_hashed",
        ),
        EncoderSpec(
            name="fused",
            version=1,
            summary="Several encoders side by side, joined for each position",
            options=FusedOptions,
            hints=f"{__name__}.hints:for_fused",
            factory=f"{__name__}.fused:Fused",
            tokenizer=f"{__name__}.fused_tokenizer:load_fused",
            continued=f"{__name__}.hints:continue_fused",
        ),
    ]
