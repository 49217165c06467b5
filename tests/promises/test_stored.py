"""Each archive holds what an earlier runexp stored. They are added to, and never rewritten."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

import runexp
import tiny

ARCHIVES = sorted(Path(__file__).with_name("stored").glob("*.tar.xz"))
MODELS = ("spans", "tags", "prompts", "classes", "vote", "onnx", "int8")


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name)
def old(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def dev_f1(old, step):
    return json.loads((old / "results/old" / step / "metrics.json").read_bytes())["dev"]["f1"]


def test_every_format_in_use_has_an_archive():
    from runexp.evaluation import results
    from runexp.models import integrity
    from runexp.training import checkpoints

    name = f"result{results.FORMAT}-model{integrity.FORMAT}-checkpoint{checkpoints.FORMAT}.tar.xz"
    assert name in [archive.name for archive in ARCHIVES]


@pytest.mark.parametrize("step", MODELS)
def test_a_stored_model_gives_its_stored_spans(old, step):
    stored = tiny.read_lines(old / "results/old" / step / "predictions/dev.jsonl")
    found = runexp.load(old / "results/old" / step).predict([record["text"] for record in stored])
    expected = [span for record in stored for span in record["spans"]]
    spans = [span for example in found for span in example.spans]
    assert spans and [s.key for s in spans] == [
        (s["start"], s["end"], s["label"]) for s in expected
    ]
    noise = 0.02 if step == "int8" else 1e-3
    assert [s.score for s in spans] == pytest.approx([s["score"] for s in expected], abs=noise)


def test_stored_results_give_their_table_and_report(old):
    table = runexp.results(old / "results").set_index("step")
    assert table.dev_f1.dropna().to_dict() == {step: dev_f1(old, step) for step in MODELS}
    runexp.report(old / "results", old / "report.html")
    assert all(step in (old / "report.html").read_text(encoding="utf-8") for step in MODELS)


def rerun(old, **options):
    return runexp.run(old / "old.toml", results=old / "results", **options).set_index("step")


def entry(old, step):
    record = json.loads((old / "results/old" / step / "run.json").read_bytes())
    return old / "results/.store" / record["fingerprint"]


def test_running_its_manifest_again_computes_nothing(old, executor, cli):
    before = runexp.results(old / "results").set_index("step")
    if not before.note["vote"]:
        # Release 1's default threshold was 0.5, and today's is fitted.
        plan = cli("plan", old / "old.toml", "--results", old / "results")[1]
        assert "vote (ensemble): would run, because a key that it leaves out is now chosen" in plan
        manifest = (old / "old.toml").read_text()
        (old / "old.toml").write_text(manifest.replace('"tags"]', '"tags"]\nthreshold = 0.5'))
    plan = cli("plan", old / "old.toml", "--results", old / "results")[1]
    assert plan.count("would be reused, because its settings") == 1 + len(MODELS)
    rerun(old, only="tags")
    assert "stale" not in cli("table", old / "results")[1]
    cli("clean", old / "results", "--delete")
    after = rerun(old)
    # Intervals are computed again, by today's method.
    same = [name for name in before if not name.endswith(("settings", "_low", "_high"))]
    assert list(after) == list(before) and after[same].equals(before[same])
    assert "nothing to clean" in cli("clean", old / "results", "--delete")[1]
    assert rerun(old).equals(after) and executor.computed == executor.predicted == []


def test_a_stored_model_outlives_a_change_to_test(old, executor, cli):
    tiny.write_lines(old / "corpus/test.jsonl", tiny.records(5, seed=7))
    table = rerun(old, only="vote")
    assert (executor.computed, executor.predicted) == ([], ["spans", "tags"])
    assert table.test_f1["vote"] > 0.5
    tiny.write_lines(old / "corpus/dev.jsonl", tiny.records(5, seed=8))
    plan = cli("plan", old / "old.toml", "--results", old / "results")[1]
    assert "prompts (run): would run, because its data changed (dev)." in plan


def test_stored_weights_that_are_damaged_are_not_reused(old, launches, cli):
    (entry(old, "tags") / "model/head.safetensors").write_bytes(b"")
    plan = cli("plan", old / "old.toml", "--results", old / "results")[1]
    assert "tags (run): would run, because its stored result is damaged" in plan
    assert rerun(old, only="tags").dev_f1["tags"] > 0.9 and launches == ["tags"]


@pytest.mark.parametrize("trial", ["overrides", "data"])
def test_clean_keeps_a_stored_result_after_a_trial(old, launches, cli, trial):
    changes = {"overrides": ["runs.tags.epochs=1"], "data": tiny.save_corpus(old / "b", train=9)}
    rerun(old, only="tags", **{trial: changes[trial]})
    cli("clean", old / "results", "--delete")
    rerun(old, only="tags")
    assert launches == ["tags"]


def test_a_stored_checkpoint_resumes_where_it_lies(old, launches, cli, caplog):
    caplog.set_level("INFO")
    expected, finished = dev_f1(old, "tags"), entry(old, "tags")
    shutil.move(old / "checkpoints", finished.with_suffix(".work") / "checkpoints")
    for folder in (finished, old / "results/old/tags"):
        shutil.rmtree(folder)
    plan = cli("plan", old / "old.toml", "--results", old / "results")[1]
    assert "tags (run): would resume" in plan
    assert rerun(old, only="tags").dev_f1["tags"] == expected > 0.9
    # Its vocabulary was built from unfolded text.
    assert not json.loads((old / "results/old/tags/model/runexp.json").read_bytes())["fold_unicode"]
    assert "resuming after step 45" in caplog.text and not list(old.rglob("*.work"))
