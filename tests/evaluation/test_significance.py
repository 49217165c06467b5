import json

import numpy as np
import pytest
from scipy import stats

import runexp
from project import LSTM
from runexp.evaluation.files import compare_files
from runexp.evaluation.significance import f1_interval, paired_test


def system(source, gold, recall):
    correct = source.binomial(gold, recall)
    return np.stack([2 * correct, gold + correct + source.poisson(0.3, len(gold))], 1).astype(float)


def f1(counts):
    return counts[:, 0].sum() / counts[:, 1].sum()


def test_the_false_positive_rate_is_near_the_level_and_real_gains_are_found(monkeypatch):
    monkeypatch.setattr("runexp.evaluation.significance.SHUFFLES", 999)
    source = np.random.default_rng(1)

    def rejected(recall, trials):
        golds = (source.poisson(2, 200) for _ in range(trials))
        tests = (paired_test(system(source, g, recall), system(source, g, 0.7)) for g in golds)
        return np.mean([p <= 0.05 for _, p in tests])

    assert 0.03 <= rejected(0.7, 400) <= 0.07 and rejected(0.85, 20) >= 0.9


def test_the_p_value_and_the_interval_equal_scipys():
    source = np.random.default_rng(2)
    gold = source.poisson(2, 12) + 1
    both = np.concatenate([system(source, gold, 0.9), system(source, gold, 0.5)])
    records = (np.arange(12), np.arange(12, 24))
    exact = stats.permutation_test(
        records, lambda a, b: f1(both[a]) - f1(both[b]), permutation_type="samples"
    )
    assert paired_test(both[:12], both[12:]) == pytest.approx(
        (exact.statistic, exact.pvalue), abs=0.01
    )
    counts = system(source, source.poisson(2, 300), 0.7)
    drawn = stats.bootstrap(
        [np.arange(300)], lambda own: f1(counts[own]), method="percentile", n_resamples=2000, rng=0
    )
    assert f1_interval(counts) == pytest.approx(tuple(drawn.confidence_interval), abs=0.005)


def test_wnut17_entries(corpora):
    folder = corpora / "wnut17"
    gold, best = folder / "emerging.test.annotated", folder / "submissions" / "uh_ritual"
    assert compare_files(gold, best, best)[1:] == (0, 1)
    result, gain, p = compare_files(gold, best, folder / "submissions" / "drexel_cci")
    assert round(100 * result.f1, 2) == 41.86
    assert round(100 * gain, 1) == 15.6 and p < 0.001


def test_the_table_compares_rows_with_a_baseline_on_the_same_records(project, cli):
    steps = f"[runs.a]\n{LSTM}\nsteps = 0\n[runs.b]\n{LSTM}\nlearning_rate = 3e-2\nepochs = 6\n"
    other = 'data = { dev = "corpus/test.jsonl", test = "corpus/dev.jsonl" }'
    project.write(f'{steps}[runs.c]\nextends = "b"\n{other}\n[runs.d]\nextends = "a"').run()
    a, b, c, d = runexp.results(project.results, baseline="mine/a").itertuples()
    assert b.dev_gain == pytest.approx(b.dev_f1 - a.dev_f1) and b.dev_p < 0.01
    assert np.isnan([a.dev_p, c.dev_p]).all() and (d.dev_gain, d.dev_p) == (0, 1)
    assert b.dev_f1_low <= b.dev_f1 <= b.dev_f1_high
    by_label = runexp.results(project.results, labels=True).set_index(["step", "label"])
    assert (
        by_label.dev_f1["b", "PER"]
        == project.read("metrics.json", "b")["dev"]["labels"]["PER"]["f1"]
    )
    for format in ("text", "md", "latex"):
        printed = cli("table", project.results, "--baseline=a", "--labels", "--format", format)[1]
        assert f"{100 * b.dev_gain:+.2f}" in printed and "nan" not in printed
    assert cli("table", project.results, "--baseline", "z")[0] == 2
    files = [project.step(step) / "predictions" / "dev.jsonl" for step in "ba"]
    printed = cli("score", project.corpus / "dev.jsonl", files[0], "--baseline", files[1], "--json")
    assert json.loads(printed[1])["baseline"] == {"gain": b.dev_gain, "p": b.dev_p}
