import runexp
import tiny
from project import LSTM, vote
from runexp import Example, Span
from runexp.ensemble.members import Member
from runexp.ensemble.voting import fit_vote
from runexp.evaluation.scoring import score
from runexp.io.native import read_native
from runexp.records import is_nested

TEXT = "abcdefgh"


def member(name, starts):
    return Member(name, [Example("0", TEXT, tuple(Span(at, at + 1, "x") for at in starts))])


def test_fitted_weights_silence_members_that_agree_on_mistakes():
    members = [member("good", [0, 1, 2]), member("bad", [0, 5, 6]), member("twin", [0, 5, 6])]
    gold = members[0].examples
    assert score(gold, vote(members, None, "fit", gold=gold)).f1 < 0.8
    assert score(gold, vote(members, "fit", "fit", gold=gold)).f1 == 1
    even = fit_vote([members[0]] * 3, "fit", "fit", gold=gold)
    assert (even.weights, even.threshold) == ((1, 1, 1), 0.5)


def test_trimming_lets_spans_agree_and_drops_bare_punctuation():
    text = "（青川）, 路。"
    loose = Example("0", text, (Span(0, 4, "x"), Span(4, 6, "x"), Span(6, 8, "y")))
    tight = Example("0", text, (Span(1, 3, "x"), Span(4, 6, "x")))
    [voted] = vote([Member("a", [loose]), Member("b", [tight])], None, 0.5, trim=True)
    assert voted.spans == (Span(1, 3, "x", 1.0), Span(6, 7, "y", 0.5))


def test_the_command_fits_and_says_how_to_repeat_the_vote(cli, tmp_path):
    right = list(tiny.records(9))
    wrong = [r | {"spans": [s | {"label": "LOC"} for s in r["spans"]]} for r in right]
    files = [
        tiny.write_lines(tmp_path / f"{i}.jsonl", r) for i, r in enumerate([right, wrong, wrong])
    ]
    status, _, notes = cli("vote", *files, "--fit", files[0], "-o", tmp_path / "fitted")
    assert status == 0 and "F1 there is 100.00, which is optimistic" in notes
    flags = notes[notes.index("--weights") : notes.index(". F1")].split()
    cli("vote", *files, *flags, "-o", tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "fitted").read_bytes()
    assert cli("vote", *files, *flags, "--fit", files[0], "-o", tmp_path / "x")[0] == 2


def test_a_step_the_command_and_the_model_vote_alike_on_a_nested_member(project, cli):
    steps = f'[runs.a]\n{LSTM}\nnested = true\n[runs.b]\n{LSTM}\nhead = "softmax"\n'
    project.write(
        f'{steps}[ensembles.v]\nmembers = ["a", "b"]\nthreshold = 0.05\ncalibrate = false'
    )
    project.run("defaults.learning_rate=3e-2", "defaults.epochs=1", "defaults.calibrate=false")
    a, b, v = (project.step(step) / "predictions" / "dev.jsonl" for step in "abv")
    cli("vote", a, b, "--threshold", 0.05, "-o", out := project.root / "out")
    stored, voted = read_native(v), read_native(out)
    loaded = runexp.load(project.step("v")).predict(example.text for example in stored)
    assert is_nested(stored)
    assert [e.spans for e in stored] == [e.spans for e in voted] == [e.spans for e in loaded]
