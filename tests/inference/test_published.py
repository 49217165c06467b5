"""Hugging Face token classifiers, wherever a model is taken."""

import itertools
import json
import shutil

import numpy as np
import pytest
import transformers

import runexp
import tiny
from runexp import InputError
from runexp.io.tags import tags_to_spans
from runexp_plugins.heads import SoftmaxOptions, bioes
from runexp_plugins.heads.lenient_decoding import SoftmaxDecoder

TEXT = "Ada Quill wrote from Port Elm ."
FOUND = [("Ada Quill", "PER"), ("Port Elm", "LOC")]


def mentions(model, text=TEXT):
    [example] = model.predict([text])
    return [(text[span.start : span.end], span.label) for span in example.spans]


def with_config(source, folder, **keys):
    shutil.copytree(source, folder)
    config = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(json.dumps(config | keys))
    return folder


def test_it_gives_the_spans_of_the_pipeline(tiny_tagger):
    texts = [record["text"] for record in tiny.records(30, seed=5)] + ["Elm Bo Port saw Quill"]
    pipeline = transformers.pipeline("ner", str(tiny_tagger), aggregation_strategy="first")
    for example, theirs in zip(
        runexp.load(tiny_tagger).predict(texts), pipeline(texts), strict=True
    ):
        assert [s.key for s in example.spans] == [
            (own["start"], own["end"], own["entity_group"]) for own in theirs
        ]
        assert example.spans and all(0 < span.score <= 1 for span in example.spans)


@pytest.mark.parametrize(
    ("architecture", "tags", "settings"),
    [
        ("BertForTokenClassification", {"PER": ("PER",) * 2, "LOC": ("LOC",) * 2}, {}),
        ("BertForTokenClassification", {"PER": ("I-PER",) * 2, "LOC": ("b_LOC", "i_LOC")}, {}),
        # Its classifier is listed before its encoder.
        ("XLMRobertaForTokenClassification", None, {"pad_token_id": 0}),
        # It has layers between its encoder and its classifier.
        ("ModernBertForTokenClassification", None, {"pad_token_id": 0, "local_attention": 16}),
    ],
)
def test_other_schemes_and_architectures(project, architecture, tags, settings):
    folder = tiny.save_tagger(project.root / "theirs", architecture, tags, **settings)
    assert mentions(runexp.load(folder)) == FOUND
    project.write('[models.a]\nfrom = "theirs"\ndrop = ["MISC"]\n[runs.b]\ninit = "a"\nsteps = 0')
    project.run()
    assert mentions(runexp.load(project.step("a"))) == FOUND
    assert mentions(runexp.load(project.step("b")), "Bo saw Oakby") == [
        ("Bo", "PER"),
        ("Oakby", "LOC"),
    ]


@pytest.mark.parametrize("parts", ["BI", "I", "BIES"])
def test_a_spans_score_is_its_probability(parts):
    tags = ("O", *(f"{part}-x" for part in parts))
    logits = np.random.default_rng(0).normal(size=(4, 5))
    columns = [bioes.names(["x"]).index(tag) for tag in tags]
    chances = np.exp(logits[:, columns]) / np.exp(logits[:, columns]).sum(1, keepdims=True)
    expected = {}
    for path in itertools.product(range(len(tags)), repeat=4):
        for span in tags_to_spans([tags[at] for at in path]):
            expected[span.key[:2]] = expected.get(span.key[:2], 0) + chances[range(4), path].prod()
    guesses = SoftmaxDecoder(SoftmaxOptions(tags=tags), ["x"], False).decode(logits, None)
    assert {guess[:2] for guess in guesses} >= {key for key, p in expected.items() if p >= 0.05}
    assert [guess.score for guess in guesses] == pytest.approx([expected[g[:2]] for g in guesses])


def test_positions_that_share_a_token_share_its_span():
    logits = 9 * np.eye(5)[[0, 1, 1, 1]] + np.array([[0], [0], [0], [0.1]])
    decoder = SoftmaxDecoder(SoftmaxOptions(tags=("O", "B-x", "I-x")), ["x"], False)
    assert [guess[:2] for guess in decoder.decode(logits, None)] == [(1, 3), (3, 4)]


@pytest.mark.usefixtures("no_dry_run")
def test_a_files_tokens_hold_in_a_step_and_in_its_export(project, tiny_tagger):
    tags = ["B-PER", "O", "B-LOC"]
    records = [{"tokens": [name, "saw", "Oakby."], "tags": tags} for name in ("Bo", "Dee")]
    for split in ("train", "dev", "test"):
        file = tiny.write_lines(project.corpus / f"{split}.jsonl", records)
    assert mentions(runexp.load(tiny_tagger), "Bo saw Oakby.") == [("Bo", "PER"), ("Oakby", "LOC")]
    assert runexp.evaluate(tiny_tagger, file).f1 == 1
    # With a padding tag, its head has one more layer to store and export.
    names = ["X", "B-PER", "I-PER", "B-LOC", "I-LOC", "O"]
    with_config(tiny_tagger, project.root / "theirs", id2label=dict(enumerate(names)))
    project.write('[models.a]\nfrom = "theirs"\n[exports.b]\nmodel = "a"')
    assert project.run().test_f1.tolist() == [1, 1]
    assert runexp.evaluate(project.step("b"), file).f1 == 1


def test_only_a_step_with_a_published_tagger_has_a_new_version(project, tiny_tagger, released):
    sources = {"a": tiny_tagger, "b": released / "tags"}
    steps = {name: f"from = {json.dumps(str(folder))}" for name, folder in sources.items()}
    project.write(f'[models.a]\n{steps["a"]}\ndrop = "MISC"\n[models.b]\n{steps["b"]}').run()
    versions = [project.read("run.json", step)["ingredients"]["core"]["model"] for step in "ab"]
    assert versions == [2, 1]


@pytest.mark.parametrize(
    ("outside", "unused"),
    [("0", "[PAD]"), ("O", "X"), ("X", "O"), ("[PAD]", "<unk>"), ("_", "0"), ("OUT", "-100")],
)
def test_outside_and_padding_tags_are_no_entity(tiny_tagger, tmp_path, outside, unused):
    names = [outside, "B-PER", "I-PER", "B-LOC", "I-LOC", unused]
    model = runexp.load(with_config(tiny_tagger, tmp_path / "a", id2label=dict(enumerate(names))))
    assert list(model.labels) == ["LOC", "PER"] and mentions(model) == FOUND


def test_a_run_starts_from_the_outside_tag_and_not_from_padding(project, tiny_tagger):
    names = ["0", "B-PER", "I-PER", "B-LOC", "I-LOC", "[PAD]"]
    with_config(tiny_tagger, project.root / "theirs", id2label=dict(enumerate(names)))
    project.write('[models.a]\nfrom = "theirs"\n[runs.b]\ninit = "a"\nsteps = 0').run()
    found = mentions(runexp.load(project.step("b")), "Bo saw Oakby")
    assert found == [("Bo", "PER"), ("Oakby", "LOC")]


def test_a_long_text_is_read_whole_in_windows(tiny_tagger):
    text = "\u200b😀  " + "Bo saw Oakby . " * 200
    found = mentions(runexp.load(tiny_tagger, max_length=8), text)
    assert found.count(("Oakby", "LOC")) > 190 and found.count(("Bo", "PER")) > 190


@pytest.mark.usefixtures("no_dry_run")
def test_its_int8_export_is_verified(tiny_tagger, tmp_path):
    check = tiny.write_lines(tmp_path / "check.jsonl", tiny.records(20))
    comparison = runexp.export(tiny_tagger, tmp_path / "small", int8=True, check=check)
    assert comparison["onnx"]["f1"] == comparison["torch"]["f1"] == 1
    assert mentions(runexp.load(tmp_path / "small")) == FOUND
    assert not list((tmp_path / "small").glob("*.safetensors"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "is not a token classifier"),
        ({"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}, "does not name its tags"),
        ({"auto_map": {"AutoModel": "mine.Model"}}, "needs code of its own"),
        ({"position_embedding_type": "alibi"}, "would load as another architecture"),
    ],
)
def test_what_cannot_run_as_published_is_refused(tiny_tagger, tmp_path, keys, message):
    with pytest.raises(InputError, match=message):
        runexp.load(with_config(tiny_tagger, tmp_path / "theirs", **keys))


def test_a_classifier_with_no_weights_is_refused(tiny_bert, tmp_path):
    keys = {"architectures": ["BertForTokenClassification"], "id2label": {"0": "O", "1": "B-x"}}
    with pytest.raises(InputError, match="lacks the weights classifier"):
        runexp.load(with_config(tiny_bert, tmp_path / "theirs", **keys))


def test_models_of_both_kinds_are_found_by_hub_name(project, tiny_tagger, monkeypatch):
    project.write('[models.a]\npatterns.PER = "Bo"').run()
    cache, commit = project.root / "cache", "c" * 40
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
    for name, source in {"tagger": tiny_tagger, "rules": project.step() / "model"}.items():
        shutil.copytree(source, cache / f"models--org--{name}" / "snapshots" / commit)
        (cache / f"models--org--{name}" / "refs").mkdir()
    (cache / "models--org--tagger/refs/v1").write_text(commit)
    (cache / "models--org--rules/refs/main").write_text(commit)
    assert mentions(runexp.load("org/rules"), "Bo") == [("Bo", "PER")]
    assert mentions(runexp.load("org/tagger@v1")) == FOUND
    with pytest.raises(InputError, match="HF_HUB_OFFLINE forbids"):
        runexp.load("org/tagger")
    steps = '[models.a]\nfrom = "org/tagger@v1"\ndrop = "MISC"\n[runs.b]\ninit = "a"\nsteps = 1'
    assert project.write(steps).run().dev_f1[0] == 1
    assert project.read("run.json")["ingredients"]["settled"] == {"commit": f"org/tagger@{commit}"}


def test_evaluate_prints_what_predict_and_score_do(cli, tiny_tagger, tmp_path):
    gold = tiny.write_lines(
        tmp_path / "gold.jsonl",
        (
            {**r, "spans": [r["spans"][0] | {"label": "person"}, r["spans"][1] | {"label": "x"}]}
            for r in tiny.records(12)
        ),
    )
    status, printed, notes = cli("evaluate", tiny_tagger, gold)
    assert status == 0 and "interval of F1 is 0.00 to " in printed
    assert "cannot give person, x" in notes and "never has LOC, MISC, PER" in notes
    flags = ("--rename", "PER=person", "--drop", "LOC", "--drop", "x", "--json")
    cli("predict", tiny_tagger, gold, "-o", tmp_path / "out.jsonl")
    scores = json.loads(cli("evaluate", tiny_tagger, gold, *flags)[1])
    low, high = scores.pop("f1_interval")
    assert 0.5 < low < high == 1
    assert scores == json.loads(cli("score", gold, tmp_path / "out.jsonl", *flags)[1])
    assert (scores["f1"], list(scores["labels"])) == (1, ["person"])
    for wrong, words in {"PRE=x": 'Did you mean "PER"', "PER": "PER=person"}.items():
        status, _, notes = cli("evaluate", tiny_tagger, gold, "--rename", wrong)
        assert status == 2 and words in notes


def test_for_classes_the_gold_decides_which_records_are_dropped(tmp_path):
    def write(name, labels):
        rows = ({"text": f"text {at}", "label": label} for at, label in enumerate(labels))
        return tiny.write_lines(tmp_path / name, rows)

    result = runexp.score(write("gold.jsonl", "aabc"), write("out.jsonl", "acba"), drop=["c"])
    assert (result.correct, result.predicted, result.gold, result.accuracy) == (2, 2, 3, 2 / 3)
