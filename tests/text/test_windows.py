import tracemalloc

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import models, normalizers, pre_tokenizers, trainers

import runexp
import tiny
from runexp import Example, Model, Span
from runexp.api import Target
from runexp.models.neural_predictor import NeuralPredictor
from runexp.text import targets
from runexp.text.edges import tidy_spans
from runexp.text.positions import find_positions
from runexp.text.targets import label_windows
from runexp.text.windows import TextRule, Windower
from runexp_plugins.encoders.subwords import Layout, fast_subwords
from runexp_plugins.heads import SpanOptions
from runexp_plugins.heads.span_decoding import MultilabelSpanDecoder

AWKWARD = [*"ab 青川0.İßﬁ😀\u200b\u3000\ue000\ufffd\u2028\n\u0301", "[SEP]", "<s>", "2024"]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=60).map("".join)
SPECIAL = ["[UNK]", "<s>", "[SEP]", "[PAD]"]


def trained(kind):
    if kind == "wordpiece":
        tokenizer = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        trainer = trainers.WordPieceTrainer(special_tokens=SPECIAL)
    elif kind == "bpe":
        tokenizer = tokenizers.Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(special_tokens=SPECIAL, initial_alphabet=alphabet)
    else:
        tokenizer = tokenizers.Tokenizer(models.Unigram())
        tokenizer.normalizer, tokenizer.pre_tokenizer = (
            normalizers.NFKC(),
            pre_tokenizers.Metaspace(),
        )
        trainer = trainers.UnigramTrainer(special_tokens=SPECIAL, unk_token="[UNK]")
    tokenizer.train_from_iterator(["ab ab. ba, 青 川 2024 abba!"] * 9, trainer)
    return tokenizer


TOKENIZERS = {kind: trained(kind) for kind in ("wordpiece", "bpe", "sentencepiece")}


def subwords(kind, limit=24, own_pieces=False):
    return fast_subwords(TOKENIZERS[kind].to_str(), Layout([1], [2], 3, 0, limit), own_pieces)


def oracle(windower, decoder, example):
    """A predictor whose scores are each window's own targets."""
    labelled, lost = label_windows(windower, example, decoder)
    gold = {
        tuple(w.offsets): t.targets for w, t in zip(windower.cut(example), labelled, strict=True)
    }

    def score(batch):
        logits = np.full((len(batch), max(len(w.pieces) for w in batch), 64, 2), -9.0)
        for row, window in enumerate(batch):
            for start, end, label in gold[tuple(window.offsets)]:
                logits[row, start, end - start - 1, label] = 9
        return logits, None

    return Model(NeuralPredictor(windower, decoder, score)), lost


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(text=TEXTS, rule=st.sampled_from(["characters", "words"]), data=st.data())
def test_gold_survives_the_trip_to_positions_and_back(kind, text, rule, data):
    offsets, tokenizer = find_positions(text, rule), subwords(kind)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(offsets)))))
    spans = [
        Span(offsets[a][0], offsets[b - 1][1], "xy"[a % 2])
        for a, b in zip(cuts[::2], cuts[1::2], strict=False)
    ]
    # No model gives a span that has whitespace at an edge, or that parts an accent from its letter.
    spans = [s for s in spans if tidy_spans(Example("0", text, (s,))).spans == (s,)]
    example, windower = Example("0", text, tuple(spans)), Windower(TextRule(rule), tokenizer)
    predictor, lost = oracle(windower, MultilabelSpanDecoder(SpanOptions(), "xy", False), example)
    found = [span.key for span in predictor.predict([text])[0].spans]
    cut = [window.offsets for window in windower.cut(example)]
    held = [s.key for s in spans if any(w[0][0] <= s.start and s.end <= w[-1][1] for w in cut)]
    assert found == held and lost.total() == len(spans) - len(held)
    assert sorted({offset for window in cut for offset in window}) == offsets
    for window in windower.cut(example):
        inputs = tokenizer.encode([window.pieces])
        ids, first = inputs["ids"][0].tolist(), inputs["first"][0]
        assert len(ids) <= 24 + 2 and (np.diff(first) > 0).all()
        assert not {1, 2, 3} & set(ids[1:-1])


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_ordinary_text_gets_the_tokenizers_own_tokens(kind):
    text = "ab abba, ba ab."
    ids = subwords(kind).encode([TextRule("words").split(text)[0]])["ids"][0, 1:-1]
    assert ids.tolist() == TOKENIZERS[kind].encode(text).ids


@pytest.mark.parametrize("start", range(0, 94, 3))
def test_a_span_within_the_overlap_is_found_once_wherever_it_lies(start):
    example = Example("0", "青" * 100, (Span(start, start + 6, "x"),))
    windower = Windower(TextRule("characters"), subwords("wordpiece"))
    predictor, _ = oracle(windower, MultilabelSpanDecoder(SpanOptions(), "xy", True), example)
    assert [span.key for span in predictor.predict([example.text])[0].spans] == [
        (start, start + 6, "x")
    ]


def test_each_cause_of_an_unreachable_span_is_counted():
    keys = [(0, 1, "x"), (3, 5, "z"), (6, 14, "x"), (15, 119, "x"), (120, 122, "y")]
    example = Example("0", "ab " * 41, tuple(Span(*key) for key in keys))
    decoder = MultilabelSpanDecoder(SpanOptions(max_width=2), "xy", False)
    labelled, lost = label_windows(
        Windower(TextRule("words"), subwords("wordpiece")), example, decoder
    )
    causes = (targets.OFF_POSITION, targets.UNKNOWN_LABEL, targets.BEYOND_HEAD, targets.TOO_LONG)
    assert lost == dict.fromkeys(causes, 1)
    assert [target for window in labelled for target in window.targets] == [Target(22, 23, 1)]


def test_unreachable_gold_is_reported_and_scored_as_missed(project, caplog):
    extra = {"text": "Bo left Oakby", "spans": [{"start": 8, "end": 11, "label": "LOC"}]}
    tiny.write_lines(project.corpus / "dev.jsonl", [*tiny.records(3), extra])
    project.run()
    assert "dev: gold spans that start or end inside a word are scored as misses: 1" in caplog.text
    metrics = project.read("metrics.json")
    assert metrics["dev"]["gold"] == 7 and metrics["unreachable"]["dev"] == {
        targets.OFF_POSITION: 1
    }


def test_long_texts_train_and_predict_in_windows(project):
    for split, seeds in (("train", range(12)), ("test", range(20, 22))):
        documents = []
        for seed in seeds:
            text, spans = "", []
            for record in tiny.records(12, seed):
                at = len(text)
                spans += [
                    s | {"start": s["start"] + at, "end": s["end"] + at} for s in record["spans"]
                ]
                text += record["text"] + " "
            documents.append({"text": text, "spans": spans})
        tiny.write_lines(project.corpus / f"{split}.jsonl", documents)
    project.run("defaults.epochs=8", "defaults.max_length=16")
    assert project.read("metrics.json")["test"]["f1"] > 0.95


def test_tokens_strings_and_empty_texts(project, cli):
    project.run("defaults.epochs=6")
    root, texts = project.root, ["", "Ada Quill saw Oakby.", " \u200b"]
    (root / "in.conll").write_text("Ada O\nQuill O\nsaw O\nOakby. O\n")
    cli("predict", project.step(), root / "in.conll", "-o", root / "out.jsonl")
    empty, raw, blank = runexp.load(project.step()).predict(texts)
    [record] = tiny.read_lines(root / "out.jsonl")
    assert [tuple(span.values()) for span in record["spans"]] == [
        (*s.key, s.score) for s in raw.spans
    ]
    assert [span.key for span in raw.spans] == [(0, 9, "PER"), (14, 19, "LOC")]
    assert (empty.spans, blank.spans, blank.text) == ((), (), texts[2])


def test_the_model_remembers_to_normalise_and_predictions_keep_the_text(project):
    project.run('data.normalise=["digits"]')
    first, second, other = runexp.load(project.step()).predict(
        ["Bo saw 12", "Bo saw 98", "Bo saw a"]
    )
    assert (first.spans, first.candidates) == (second.spans, second.candidates)
    assert (first.spans, first.candidates) != (other.spans, other.candidates)
    assert second.text == "Bo saw 98"


def test_memory_grows_no_faster_than_the_text(project):
    project.run("defaults.head.max_width=2", "defaults.epochs=6")
    model, peaks = runexp.load(project.step()), []
    for length in (6_000, 60_000):
        tracemalloc.start()
        [example] = model.predict([("Bo left Port Elm . " * length)[:length]])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert max(span.end for span in (*example.spans, *example.candidates)) > length - 40
    assert peaks[1] < 12 * peaks[0]


@pytest.mark.parametrize("kind", TOKENIZERS)
@given(text=TEXTS, rule=st.sampled_from(["characters", "words"]))
def test_own_pieces_give_each_position_a_token_of_its_window(kind, text, rule):
    tokenizer = subwords(kind, own_pieces=True)
    for window in Windower(TextRule(rule), tokenizer).cut(Example("0", text)):
        inputs = tokenizer.encode([window.pieces])
        [first], tokens = inputs["first"].tolist(), inputs["ids"].shape[1] - 2
        assert len(first) == len(window.pieces) and first == sorted(first)
        assert 1 <= first[0] <= first[-1] <= tokens <= tokenizer.limit
