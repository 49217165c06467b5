import json
import subprocess
import sys
from pathlib import Path

import tiny


def test_the_benchmark_prints_its_five_ratios(tmp_path, tiny_bert):
    script = Path(__file__).parents[1] / "benchmarks" / "run.py"
    small = ["--layers=1", "--deep-layers=2", "--rounds=1", "--steps=2", "--texts=8"]
    data = tiny.save_corpus(tmp_path, train=64, dev=8)
    line = [sys.executable, script, "--data", data, "--model", tiny_bert, "--json", *small]
    ratios = json.loads(subprocess.check_output(line))["ratios"]
    assert len(ratios) == 5 and all(ratio > 0 for ratio in ratios.values())
