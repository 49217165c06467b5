import pandas as pd
import pytest
from rich.cells import cell_len

from runexp.reporting.rendering import SPLIT_COLUMNS
from runexp.reporting.terminal import fitted

SCORES = {f"{s}_{name}": [0.5, 0.25] for s in ("oof", "dev", "test") for name in SPLIT_COLUMNS}
FRAME = pd.DataFrame(
    {
        **{
            "experiment": "e",
            "step": ["[red]地址_electra-fold1", "b"],
            "kind": "run",
            "corpus": "c",
        },
        **{name: values for name, values in SCORES.items() if not name.endswith(("gain", "_p"))},
        **{"test_f1": [0.125, 0.75], "seconds": 1234.5, "settings": "head=crf, " * 20},
        "note": "vote of folds; fitted on dev and oof; training data unknown",
    }
)


@pytest.mark.parametrize("width", [60, 80, 120, 300])
def test_it_fits_keeps_the_scores_whole_and_marks_the_best_on_dev(width):
    lines = fitted(FRAME, width).splitlines()
    assert max(map(cell_len, lines)) <= width and "…" not in "".join(lines)
    [best] = [line for line in lines if line.startswith("[red]地址") and "12.50" in line]
    assert "".join(lines).count("*") == 2 and best.count("50.00") >= 2
    assert "".join(lines).count("25.00") >= 5
    assert ("--all" in "".join(lines)) == (width < 300) == ("dev P" not in "".join(lines))


def test_settings_are_shown_where_they_tell_a_sweeps_runs_apart():
    frame = FRAME.assign(step=["a-1", "a-2"], settings=["head=crf, epochs=1", "head=crf, epochs=2"])
    assert "epochs=2" in fitted(frame, 80) and "crf" not in fitted(frame, 80) + fitted(FRAME, 80)
