"""The entries to the WNUT-17 shared task, against the figures that conlleval gives them."""

import pytest

from runexp import vote
from runexp.errors import InputError
from runexp.evaluation.files import score_files

RESPELLED = "mic-cis.txt"
FIGURES = {
    "uh_ritual": (355, 617, 41.86),
    "spinningbytes.txt": (388, 824, 40.78),
    "sjtu_adapt.txt": (365, 727, 40.42),
    "arcada": (373, 787, 39.98),
    "flytxt": (345, 720, 38.35),
    "drexel_cci": (192, 381, 26.30),
    RESPELLED: (365, 891, 37.06),
}


@pytest.fixture
def gold(corpora):
    return corpora / "wnut17" / "emerging.test.annotated"


@pytest.fixture
def entries(corpora):
    return {name: corpora / "wnut17" / "submissions" / name for name in FIGURES}


@pytest.mark.parametrize("name", FIGURES)
def test_each_entry_gets_its_conlleval_score(gold, entries, name):
    result = score_files(gold, entries[name], align_by_position=name == RESPELLED)
    assert (result.correct, result.predicted, round(100 * result.f1, 2)) == FIGURES[name]
    assert result.gold == 1079


def test_a_vote_of_six_beats_them_all(gold, entries, tmp_path):
    del entries[RESPELLED]
    vote(list(entries.values()), tmp_path / "vote.jsonl", threshold=0.33)
    assert 0.464 <= score_files(gold, tmp_path / "vote.jsonl").f1 <= 0.470


def test_the_respelled_entry_is_refused(gold, entries, tmp_path):
    message = r"mic-cis\.txt:1 .*--align-by-position"
    with pytest.raises(InputError, match=message):
        score_files(gold, entries[RESPELLED])
    with pytest.raises(InputError, match=message):
        vote(list(entries.values()), tmp_path / "vote.jsonl", threshold=0.33)
    assert not list(tmp_path.iterdir())
