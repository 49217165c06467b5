import itertools
import json
import runpy
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

import tiny
from runexp import Example, Span

FOLDER = Path(__file__).parents[1] / "benchmarks"


def test_the_benchmark_divides_each_rate_by_its_peers(tmp_path, tiny_bert, monkeypatch, capsys):
    small = ["--layers=1", "--deep-layers=2", "--rounds=1", "--steps=2", "--texts=8"]
    data = tiny.save_corpus(tmp_path, train=64, dev=8)
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(
        "sys.argv", ["", f"--data={data}", f"--model={tiny_bert}", "--json", *small]
    )
    monkeypatch.setattr("ours.MATRIX", 64)
    # By this clock the timings take 1, 5, 9... seconds, so no two sides can be confused.
    monkeypatch.setattr("timing.perf_counter", (n * n for n in itertools.count()).__next__)
    runpy.run_path(str(FOLDER / "run.py"), run_name="__main__")
    report = json.loads(capsys.readouterr().out)
    training = {"runexp": 64, "trainer": 64 / 5, "trainer_grouped": 64 / 9}
    assert report["training_examples_per_second"] == training
    # Three timings of training come first, and twelve that choose the peers' batch sizes.
    rates, gflops = report["prediction_texts_per_second"], report["gflops"]
    assert rates == {side: 8 / (4 * n + 1) for n, side in enumerate(rates, 15)}
    ours = rates.keys() - {"pipeline", "quantised"}
    assert report["ratios"] == pytest.approx(
        {
            "training_vs_trainer": 5,
            "training_vs_grouped_trainer": 9,
            "training_share_of_matrix_rate": gflops.pop("encoder") / max(gflops.values()),
            "int8_vs_quantised": rates["int8"] / rates["quantised"],
            **{f"{side}_vs_pipeline": rates[side] / rates["pipeline"] for side in ours},
        }
    )


def test_a_rate_is_the_median_of_rounds_that_take_turns(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    from timing import alternate

    spent, seconds = [], iter([1, 10, 100, 20, 2, 50])
    monkeypatch.setattr("timing.perf_counter", lambda: sum(spent))
    work = dict.fromkeys("ab", (40, lambda: spent.append(next(seconds))))
    assert alternate(3, work) == {"a": 40 / 2, "b": 40 / 20}


def test_inner_recall_tells_inner_spans_from_outer():
    tally = runpy.run_path(str(FOLDER / "inner_recall.py"))["tally"]
    outer, twin, inner, apart = Span(0, 5, "A"), Span(0, 5, "B"), Span(0, 2, "B"), Span(6, 7, "A")
    gold = Example("0", "1234567", (outer, twin, inner, apart))
    predicted = Example("0", "1234567", (inner, apart, Span(0, 4, "A")))
    assert tally([gold], [predicted]) == {(True, True): 1, (False, True): 1, (False, False): 2}


def test_the_scaling_benchmark_times_each_shape_and_plan():
    line = [sys.executable, FOLDER / "scaling.py", "--spans=20", "--steps=100", "--rounds=1"]
    printed = subprocess.check_output(line, text=True)
    assert printed.count("for ten times the spans") == 4 and printed.count("plan, 100 runs") == 3


def test_the_outside_benchmark_scores_each_side_and_each_size(tiny_tagger, tmp_path):
    script = runpy.run_path(str(FOLDER / "outside.py"))
    file = tiny.write_lines(tmp_path / "test.jsonl", tiny.records(9))
    assert [row["f1"] for row in script["tagger"](str(tiny_tagger), file, "PER=PER")] == [100] * 7
    assert [row["entries"] for row in script["lexicon"]("1000")] == [1, 1000]


def test_calibration_error_is_the_gap_between_scores_and_outcomes():
    error = runpy.run_path(str(FOLDER / "accuracy.py"))["calibration_error"]
    spans = [Span(at, at + 1, "x", 0.95) for at in range(4)]
    gold, predicted = (Example("0", "1234", tuple(own)) for own in (spans[:3], spans))
    assert round(error([gold], [predicted]), 6) == 0.2


def test_the_serving_benchmark_compares_spans_and_reads_memory(rules):
    script, texts = runpy.run_path(str(FOLDER / "serving.py")), ["Oakby 101", "Port Elm"]
    figures = script["speed"](rules, texts, 2, 10)
    assert (figures["requests"], figures["with other spans"]) == (10, 0)
    assert script["memory"](rules, texts, 3)["MB for 30 rows"] > 10


def test_the_labelling_benchmark_knows_what_it_planted():
    plant = runpy.run_path(str(FOLDER / "labelling.py"))["plant"]
    train = [Example(str(n), "ab", (Span(0, 1, "A"), Span(1, 2, "B"))) for n in range(200)]
    for fault in ("changed", "deleted"):
        spoilt, planted = plant(train, fault)
        pairs = zip(train, spoilt, strict=True)
        lost = {(a.id, s.start, s.end) for a, b in pairs for s in a.spans if s not in b.spans}
        assert lost == planted and 10 < len(planted) < 30


def test_the_incomplete_benchmark_hides_the_labels_that_it_says(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    cases = runpy.run_path(str(FOLDER / "incomplete.py"))["cases"]
    train = [Example(str(n), "a b", (Span(0, 1, "A"), Span(2, 3, "B"))) for n in range(3000)]

    def data(case):
        splits = dict.fromkeys(("train", "dev", "test"), train)
        return [made for _, made, *_ in cases(Namespace(case=case, labels="A,B"), splits)]

    labelled = [(len(sheet), (sheet.A == "a").sum()) for sheet in data("sheets")]
    assert labelled == [(300, 300), (3000, 300), (3000, 300)]
    assert (data("new-label")[1].B == "b").sum() == 50
    kept = {name: sum(len(e.spans) for e in split) for name, split in data("partial")[0].items()}
    assert kept == pytest.approx({"train": 1800, "dev": 1800, "test": 6000}, rel=0.1)
