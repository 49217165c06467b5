import shutil

import spacy

import runexp
import tiny


def pipeline(model, **config):
    nlp = spacy.blank("en")
    nlp.add_pipe("runexp", config={"model": str(model), **config})
    return nlp


def found(spans):
    return [(span.start_char, span.end_char, span.label_) for span in spans]


def test_pipe_batches_and_gives_the_models_spans_and_scores(released, monkeypatch):
    texts, nlp = ["", *(r["text"] for r in tiny.records(9))], pipeline(released / "onnx")
    model, sizes = nlp.get_pipe("runexp")._model, []
    expected, predict = model.predict(texts), model.predict
    monkeypatch.setattr(model, "predict", lambda part: sizes.append(len(part)) or predict(part))
    docs = list(nlp.pipe(texts, batch_size=6))
    assert sizes == [6, 4] and any(doc.ents for doc in docs)
    for doc, example in zip(docs, expected, strict=True):
        assert found(doc.ents) == found(doc.spans["runexp"]) == [s.key for s in example.spans]
        scores = doc.spans["runexp"].attrs["scores"]
        assert [round(s, 3) for s in scores] == [round(s.score, 3) for s in example.spans]


def test_nested_spans_and_those_inside_a_token_are_kept(rules, monkeypatch, caplog):
    nlp = pipeline(rules)
    spans = (
        runexp.Span(0, 8, "city", 0.9),
        runexp.Span(5, 8, "tree", 0.8),
        runexp.Span(9, 11, "n", 0.7),
    )
    answer = [runexp.Example("0", "Port Elm 12b", spans)]
    monkeypatch.setattr(nlp.get_pipe("runexp")._model.predictor, "predict_batch", lambda _: answer)
    doc = nlp("Port Elm 12b")
    assert [span.text for span in doc.ents] == ["Port Elm", "12b"]
    assert doc.spans["runexp"].attrs["offsets"] == [[0, 8], [5, 8], [9, 11]]
    assert "'12' (n) does not fit" in caplog.text


def test_a_saved_pipeline_holds_its_model(rules, tmp_path):
    pipeline(shutil.copytree(rules, tmp_path / "model")).to_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "model")
    assert found(spacy.load(tmp_path / "saved")("To Port Elm").ents) == [(3, 11, "city")]


def test_a_classifier_fills_cats(released):
    doc = pipeline(released / "classes")("Bo left Oakby")
    assert set(doc.cats) == set(runexp.load(released / "classes").labels) and not doc.ents
    assert max(doc.cats.values()) > 0
