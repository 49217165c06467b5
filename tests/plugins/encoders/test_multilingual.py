"""The options that make a large pretrained model quick: trimming, freezing and pooling."""

import pytest
import tokenizers
import torch
import transformers

import runexp
import tiny
from runexp.api import Window
from runexp.api.nn import Batch
from runexp.text.windows import TextRule
from runexp_plugins.encoders import TransformerOptions
from runexp_plugins.encoders.transformer import Transformer

LATIN, CYRILLIC, GREEK = "Bo saw Åse Muñoz , 12 € .", "Иван видел Москву", "Νίκος είδε"


def save_multilingual(folder, kind):
    """A tiny model that knows three scripts. Trimming moves its special tokens."""
    tokenizer = {
        "wordpiece": lambda: tokenizers.BertWordPieceTokenizer(lowercase=False),
        "unigram": tokenizers.SentencePieceUnigramTokenizer,
        "bytes": tokenizers.ByteLevelBPETokenizer,
    }[kind]()
    unknown = {"unk_token": "[UNK]"} if kind == "unigram" else {}
    tokenizer.train_from_iterator(
        [LATIN, CYRILLIC, GREEK] * 9, special_tokens=["[UNK]"], show_progress=False, **unknown
    )
    tokenizer.add_special_tokens(special := ["[CLS]", "[SEP]", "[PAD]", "[MASK]"])
    start, end, padding, _ = ((token, tokenizer.token_to_id(token)) for token in special)
    tokenizer.post_processor = (
        tokenizers.processors.RobertaProcessing(end, start)
        if kind == "bytes"
        else tokenizers.processors.TemplateProcessing("[CLS] $A [SEP]", None, [start, end])
    )
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(tokenizer.to_str()),
        **{f"{token[1:-1].lower()}_token": token for token in ("[UNK]", *special)},
    ).save_pretrained(folder)
    size = tokenizer.get_vocab_size()
    config = transformers.BertConfig(vocab_size=size, pad_token_id=padding[1], **tiny.SHAPE)
    transformers.BertModel(config).save_pretrained(folder)
    return folder


def pieces(text):
    return TextRule("words").split(text)[0]


def create(model, train="", **options):
    return Transformer.create(TransformerOptions(model=model, **options), [pieces(train)])


def vectors(encoder, *texts):
    windows = [Window("", pieces(text), []) for text in texts]
    batch = Batch.of(windows, (), encoder.tokenizer, torch.device("cpu"))
    return encoder(batch.inputs, batch.mask)[batch.mask]


def tokens(encoder, text):
    ids = encoder.tokenizer.encode([pieces(text)])["ids"][0].tolist()
    return encoder.vocabulary.convert_ids_to_tokens(ids)


@pytest.mark.parametrize("kind", ["wordpiece", "unigram", "bytes"])
def test_a_trimmed_model_reads_its_scripts_as_the_whole_one_does(tmp_path, kind):
    model = save_multilingual(tmp_path / "whole", kind)
    whole, trimmed = create(model).eval(), create(model, "Иван", trim_vocabulary=True).eval()
    trimmed.save(tmp_path / "saved")
    options = TransformerOptions(model=model, trim_vocabulary=True)
    # Words that train lacks, ASCII, digits and symbols stay.
    texts = (CYRILLIC, "Bo saw , 12 € .")
    for encoder in (trimmed, Transformer.load(options, tmp_path / "saved").eval()):
        assert encoder.backbone.table.num_embeddings < whole.backbone.table.num_embeddings
        assert [tokens(encoder, text) for text in texts] == [tokens(whole, text) for text in texts]
        torch.testing.assert_close(vectors(encoder, *texts), vectors(whole, *texts))
        assert tokens(encoder, GREEK) != tokens(whole, GREEK) and len(vectors(encoder, GREEK)) == 2
        assert ("[UNK]" in tokens(encoder, GREEK)) == (kind != "bytes")
    assert tokens(create(model, "Bo", trim_vocabulary=True), LATIN) == tokens(whole, LATIN)


@pytest.mark.parametrize("own_pieces", [False, True])
def test_mean_pooling_averages_each_words_tokens(tiny_bert, own_pieces):
    encoder = create(tiny_bert, pooling="mean", own_pieces=own_pieces).eval()
    model, expected = transformers.AutoModel.from_pretrained(tiny_bert), []
    for text in (texts := ("Bo saw xyz", "abcd", "Port qq is not in Oakby")):
        alone = encoder.vocabulary(text.split(), is_split_into_words=True, return_tensors="pt")
        hidden = model(alone["input_ids"])[0][0]
        words = map(alone.word_to_tokens, range(len(text.split())))
        expected += [hidden[start:end].mean(0) for start, end in words]
    torch.testing.assert_close(vectors(encoder, *texts), torch.stack(expected))


@pytest.mark.parametrize(("room", "encoded"), [(2**20, [2, 1]), (1, [2, 2, 1])])
def test_a_frozen_model_encodes_a_window_once_while_it_has_room(
    tiny_bert, monkeypatch, room, encoded
):
    monkeypatch.setattr("runexp_plugins.encoders.frozen.MOST_BYTES", room)
    encoder = create(tiny_bert, frozen=True, pooling="mean")
    batches = [("Bo saw xyz", "Dee"), ("Dee", "Bo saw xyz", "Bo saw Oakby ."), ("Dee",)]
    expected, rows = [vectors(encoder.eval(), *batch) for batch in batches], []
    encoder.backbone.register_forward_hook(lambda _, inputs, __: rows.append(len(inputs[0])))
    for batch, without_dropout in zip(batches, expected, strict=True):
        found = vectors(encoder.train(), *batch)
        torch.testing.assert_close(found, without_dropout, atol=2e-3, rtol=0)
    assert rows == encoded and not any(p.requires_grad for p in encoder.parameters())


def test_a_frozen_trimmed_model_trains_predicts_and_is_continued(project):
    below = "model = MODEL, layers = 1, frozen = true, trim_vocabulary = true, pooling = 'mean'"
    encoder = f"{{ name = 'bilstm', size = 16, below = {{ name = 'transformer', {below} }} }}"
    run = "head = 'softmax'\nhead_learning_rate = 4e-2"
    table = project.write(
        f"[runs.a]\nencoder = {encoder}\nepochs = 5\n{run}\n"
        f"[runs.b]\ninit = 'a'\nsteps = 2\nstrategies = ['fgm']\n{run}"
    ).run()
    assert table.dev_f1.min() > 0.9
    key = "model.embeddings.word_embeddings.weight"
    assert len(project.weights("b")[key]) == len(tiny.VOCABULARY) - len("青川市路号")
    assert project.weights("a")[key].equal(project.weights("b")[key])
    known, foreign = runexp.load(project.step("b")).predict(["Bo left Port Elm", "Dee saw 青川"])
    assert [span.key for span in known.spans] == [(0, 2, "PER"), (8, 16, "LOC")]
    assert foreign.spans[0].key == (0, 3, "PER")


def test_a_trimmed_model_is_pretrained_from_its_own_head_and_a_frozen_one_is_refused(tmp_path):
    from runexp_plugins.objectives import MaskingOptions
    from runexp_plugins.objectives.mlm import MaskedLanguageModel

    encoder = create(tiny.save_model(tmp_path, "BertForMaskedLM"), "Bo", trim_vocabulary=True)
    objective = MaskedLanguageModel(MaskingOptions(), encoder, [pieces("Bo")])
    window = Window("", pieces("Bo saw Oakby"), [])
    batch = Batch.of([window], [(0,)], encoder.tokenizer, torch.device("cpu"))
    assert objective(batch).losses.isfinite().all() and not list(objective.new_parameters())
    with pytest.raises(runexp.InputError, match="pretraining cannot change it"):
        MaskedLanguageModel(MaskingOptions(), create(tmp_path, frozen=True), [])


def test_random_weights_need_no_file_of_weights(tmp_path):
    (tiny.save_model(tmp_path) / "model.safetensors").unlink()
    assert vectors(create(tmp_path, random_weights=True), "Bo saw").shape == (2, 32)
    with pytest.raises(runexp.InputError, match="has no weights"):
        create(tmp_path)


@pytest.mark.parametrize("key", ["frozen", "trim_vocabulary", "random_weights"])
def test_a_new_model_refuses_the_options_of_a_pretrained_one(key):
    with pytest.raises(ValueError, match=f"`{key}` needs a `model`"):
        TransformerOptions(size=64, **{key: True})
