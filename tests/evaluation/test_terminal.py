import pandas as pd
import pytest
from rich.cells import cell_len

from runexp.reporting.layout import text_table
from runexp.reporting.rendering import SPLIT_COLUMNS
from runexp.reporting.terminal import fit_to_terminal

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


@pytest.mark.parametrize("width", [60, 80, 120, 400])
def test_it_fits_keeps_the_scores_whole_and_marks_the_best_on_dev(width):
    lines = fit_to_terminal(FRAME, width).splitlines()
    assert max(map(cell_len, lines)) <= width and "…" not in "".join(lines)
    [best] = [line for line in lines if line.startswith("[red]地址") and "12.50" in line]
    assert "".join(lines).count("*") == 2 and best.count("50.00") >= 2
    assert "".join(lines).count("25.00") >= 5
    assert ("--all" in "".join(lines)) == (width < 400) == ("dev P" not in "".join(lines))


def test_settings_are_shown_where_they_tell_a_sweeps_runs_apart():
    frame = FRAME.assign(step=["a-1", "a-2"], settings=["head=crf, epochs=1", "head=crf, epochs=2"])
    assert "epochs=2" in fit_to_terminal(frame, 80) and "crf" not in fit_to_terminal(
        frame, 80
    ) + fit_to_terminal(FRAME, 80)


def test_names_are_text_and_chinese_is_aligned():
    rows = [["label", "n"], ["地址", "1"], ["[red]:smile:\x1b[2J\n", "22"]]
    assert text_table(rows, [False, True]) == [
        "label               n",
        "地址                1",
        "[red]:smile: [2J   22",
    ]


def test_a_long_note_wraps_before_a_name_does():
    frame = FRAME[["experiment", "step", "kind", "corpus", "dev_f1", "note"]]
    lines = fit_to_terminal(frame.assign(step=["a" * 38, "b"]), 80).splitlines()
    assert max(map(cell_len, lines)) <= 80 and any("a" * 38 + " *" in line for line in lines)
