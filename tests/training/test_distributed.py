"""Real worker processes under torch's elastic launcher."""

import pytest

import tiny
from project import LSTM, distance, table_rows


def test_two_processes_give_the_gradient_of_one_and_count_dev_once(real_project, request):
    project, seen = real_project, {}
    for nproc in (2, 1):
        if nproc == 1:
            request.getfixturevalue("launches")
        seen[nproc] = project.watch("'fgm'", "defaults.batch_size=7", nproc=nproc)
        hardware = project.read("run.json")["hardware"]
        assert (hardware["processes"], hardware["backend"]) == (
            nproc,
            "gloo" if nproc > 1 else None,
        )
        predicted = tiny.read_lines(project.step() / "predictions" / "dev.jsonl")
        assert [record["id"] for record in predicted] == list(map(str, range(11)))
        assert project.read("metrics.json")["dev"]["gold"] == 22
    assert distance(seen[2][0]["gradients"], seen[1][0]["gradients"]) < 1e-5
    assert distance(seen[2][-1]["weights"], seen[1][-1]["weights"]) == pytest.approx(0, abs=1e-2)


@pytest.mark.usefixtures("fresh_processes")
def test_the_command_prints_the_table_on_stdout_and_progress_on_stderr(real_project):
    real_project.write(f'[runs.a]\n{LSTM}\n[ensembles.vote]\nmembers = ["a"]')
    done = real_project.command("mine.toml", "--nproc", "2")
    assert done.returncode == 0, done.stderr
    assert [line.split()[0] for line in table_rows(done.stdout)] == ["a", "vote"]
    assert done.stderr.count("a: epoch 2: loss") == 1
    assert "\x1b" not in done.stderr and "Warning" not in done.stderr


@pytest.mark.parametrize(
    ("steps", "strategies"),
    [
        (
            'head = "global_pointer"\nhead_learning_rate = 1e-3',
            "'fgm', 'spatial_dropout', 'embedding_dropout', { name = 'awp', start = 0 }",
        ),
        ('head = "crf"\nencoder = "bilstm"', "'pgd', 'entity_replacement'"),
    ],
)
def test_other_plugins_keep_the_gradient_under_two_processes(
    real_project, request, steps, strategies
):
    project = real_project.write(f"[runs.a]\n{steps}")
    overrides = ("runs.a.head.dropout=0", "runs.a.epochs=1")
    two = project.watch(strategies, *overrides, nproc=2)
    request.getfixturevalue("launches")
    one = project.watch(strategies, *overrides)
    assert len(two) == 6 and distance(two[0]["gradients"], one[0]["gradients"]) < 1e-5
