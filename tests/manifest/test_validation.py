import codecs
from pathlib import Path

import pytest

from runexp import InputError
from runexp.steps import load_manifest

SHIPPED = sorted((Path(__file__).parents[2] / "experiments").glob("*.toml"))
BASE = """
[defaults]
encoder = { name = "transformer", model = "org/name", layers = 2 }
head = { name = "biaffine", size = 32 }
strategies = ["swa", { name = "fgm", epsilon = 0.5 }]
"""


@pytest.fixture
def load(tmp_path):
    def load(text, *overrides, **options):
        (tmp_path / "m.toml").write_text(text, encoding="utf-8")
        return load_manifest(tmp_path / "m.toml", overrides, **options)

    return load


def refusal(load, *arguments):
    with pytest.raises(InputError) as caught:
        load(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_manifests_are_valid(path, tiny_tagger):
    # A published model's labels are read from its files, which would have to be downloaded.
    local = {"models.published.from": str(tiny_tagger), "models.published.rename.ORG": ""}
    assert load_manifest(path, local if path.stem == "published" else {}).steps


def test_the_ladder_of_experiments_ends_in_the_steps_of_exp8():
    exp7, exp8 = (load_manifest(p).steps for p in SHIPPED if p.stem.startswith(("exp7", "exp8")))
    for name in ("address_electra", "bert", "electra"):
        keys = (step[name].settings.model_dump(exclude={"description"}) for step in (exp7, exp8))
        assert next(keys) == next(keys)


def test_all_errors_come_at_once_each_where_it_was_written(load):
    lines = refusal(
        load,
        """
        sed = 1
        [data]
        trian = "x"
        [defaults]
        epoch = 2
        encoder = { name = "transformer", model = "m", layer = 2 }
        head = "biafine"
        [runs.bert]
        batch_size = 0
        strategies = [{ name = "fgm", epsilom = 1 }]
        [runs.electra]
        learning_rate = "fast"
        [ensembles.vote]
        members = ["bert", "electar"]
        weights = [1, 2, 3]
        treshold = 0.5
        """,
    ).splitlines()
    found = {line.split(" ")[1].rstrip(":"): line for line in lines}
    expected = {
        "sed": 'Did you mean "seed"?',
        "data.trian": 'Did you mean "train"?',
        "defaults.epoch": 'Did you mean "epochs"?',
        "defaults.encoder.layer": 'Did you mean "layers"?',
        "defaults.head": 'Did you mean "biaffine"?',
        "runs.bert.batch_size": "greater than or equal to 1, not 0",
        "runs.bert.strategies[0].epsilom": 'Did you mean "epsilon"?',
        "runs.electra.learning_rate": "not 'fast'",
        "ensembles.vote.members[1]": 'Did you mean "electra"?',
        "ensembles.vote.weights": "has 3 values for 2 members (bert, electar)",
        "ensembles.vote.treshold": 'Did you mean "threshold"?',
    }
    assert sorted(found) == sorted(expected) and len(lines) == len(expected)
    assert all(words in found[key] for key, words in expected.items())


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ('[runs.a]\ninit = "b"\n[runs.b]\ninit = "a"', "cycle"),
        ('[runs.a]\ninit = "a"', "cycle"),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a", "v"]', "cycle"),
        ('[runs.a]\nextends = "b"\n[runs.b]\nextends = "a"', "cycle among a, b"),
        ('[runs.one]\n[runs.b]\nextends = "onee"', 'Did you mean "one"?'),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a"]\n[runs.b]\ninit = "v"', "runs.b.init"),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a", "a"]', "more than once"),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a"]\nweights = [nan]', "finite"),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a"]\nweights = [0]', "all zeros"),
        ('[runs.a]\n[ensembles.v]\nmembers = ["a"]\nthreshold = 3', "share of the total"),
        ('[runs.a]\n[ensembles.A]\nmembers = ["a"]', "taken by runs.a"),
        ('[runs."../a"]', "also a folder's"),
        ('[runs.a]\n[runs.b]\ninit = "a"\nencoder = "transformer"', "runs.b.encoder: cannot"),
        ('[runs.a]\nstrategies = ["fgm", "fgm"]', "Keep one"),
        ('[runs.a]\nstrategies = ["biaffine"]', 'of the kind "head"'),
        ('[runs.a]\nstrategies = [{ name = "swa", start = 3 }]', "would never start"),
        ('[runs.a]\nepochs = 8\npatience = 3\nstrategies = ["swa"]', "after epoch 4 of 8"),
        ("[runs.a]\nepochs = true", "runs.a.epochs"),
        ('[pretrain.p]\nobjective = "electra"', "pretrain.p.encoder: this key is required"),
        ("[runs]\na = 3", "runs.a"),
        ("", "no steps"),
        ("[runs.a]\nepochs =\u00a02", "U+00A0 (no-break space)"),
        ("[runs.a]\nhead = “crf”", "left double quotation mark"),
        ("[runs.a]\nepochs = = 2", "m.toml:7"),
    ],
)
def test_refusals(load, steps, words):
    assert words in refusal(load, BASE + steps)


def test_steps_follow_those_that_they_need(load):
    manifest = load(
        BASE + '[ensembles.v]\nmembers = ["b"]\n[runs.b]\ninit = "c"\n[runs.c]\n[runs.d]'
    )
    assert list(manifest.steps) == ["c", "b", "d", "v"]
    assert [step.name for step in manifest.select("v")] == ["c", "b", "v"]


def test_a_step_inherits_from_defaults_sibling_and_init(load):
    steps = load(
        "seed = 5"
        + BASE
        + """
        [runs.a]
        epochs = 7
        encoder = { model = "other/name" }
        head = { size = 8 }
        [runs.b]
        extends = "a"
        head = { dropout = 0.3 }
        [runs.c]
        init = "b"
        """
    ).steps
    b, c = steps["b"].settings, steps["c"].settings
    assert (b.seed, b.epochs, b.head.options.size, b.head.options.dropout) == (5, 7, 8, 0.3)
    assert (b.encoder.options.model, b.encoder.options.layers) == ("other/name", 2)
    assert (c.encoder, c.head, c.epochs) == (b.encoder, b.head, 3)
    assert c.loss.name == "cross_entropy"


def test_set_reaches_any_key(load):
    steps = load(
        BASE + "[runs.a]\npatience = 1\n[runs.b]\n[runs.c]",
        "runs.a.strategies.fgm.epsilon=2",
        "defaults.strategies.0.every=5",
        "runs.a.encoder.model=org/else",
        "runs.a.patience=",
        "runs.c=",
    ).steps
    swa, fgm = steps["a"].settings.strategies
    assert (swa.options.every, fgm.options.epsilon) == (5, 2)
    assert (steps["a"].settings.encoder.options.model, steps["a"].settings.patience) == (
        "org/else",
        None,
    )
    assert steps["b"].settings.strategies[1].options.epsilon == 0.5
    assert list(steps) == ["a", "b"]


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("runs.bret.epochs=1", 'Did you mean "runs.bert"?'),
        ("epochs", "KEY=VALUE"),
        ("epochs=1", "epochs: there is no such key"),
        ("defaults.strategies.5.every=1", 'no item "5"'),
        ("runs.bert.strategies=[fgm]", "not valid TOML"),
    ],
)
def test_a_wrong_set_is_refused(load, override, words):
    assert words in refusal(load, BASE + "[runs.bert]", override)


def test_each_path_is_relative_to_where_it_was_written(load, tmp_path, monkeypatch):
    (tmp_path / "up").mkdir()
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    parent = BASE + '[data]\ntrain = "t"\n[runs.a]\nencoder = { model = "./m" }'
    (tmp_path / "up" / "parent.toml").write_text(parent)
    step = load('extends = "up/parent.toml"\n[data]\ndev = "d"', "data.test=x").steps["a"]
    assert step.data.train + step.data.dev + step.data.test == tuple(
        tmp_path / name for name in ("up/t", "d", "cwd/x")
    )
    assert step.settings.encoder.options.model == tmp_path / "up" / "m"


def test_data_flag_replaces_the_manifests_files_but_not_a_steps_own(load):
    text = BASE + '[data]\ntrain = "t"\n[runs.a]\n[runs.b]\ndata = { train = "extra" }'
    steps = load(text, data="ncap").steps
    assert (steps["a"].data.corpus, steps["a"].data.train) == ("ncap", ())
    assert (steps["b"].data.corpus, steps["b"].data.train[0].name) == ("ncap", "extra")


@pytest.mark.parametrize(
    ("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le")]
)
def test_a_manifest_saved_on_windows_loads(tmp_path, mark, encoding):
    text = 'description = "地址"' + BASE + "[runs.a]"
    (tmp_path / "m.toml").write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))
    assert load_manifest(tmp_path / "m.toml").description == "地址"


def test_a_manifest_that_extends_itself_is_refused(load):
    assert "circle" in refusal(load, 'extends = "m.toml"')


@pytest.mark.parametrize("name", [".store.toml", "...toml"])
def test_a_file_whose_stem_is_no_safe_folder_needs_a_name(tmp_path, name):
    (file := tmp_path / name).write_text(BASE + "[runs.a]")
    with pytest.raises(InputError, match="cannot name a folder of results"):
        load_manifest(file)
    assert load_manifest(file, ["name=地址 v1.2"]).name == "地址 v1.2"


def test_a_name_can_be_set_and_is_not_inherited(load, tmp_path):
    (tmp_path / "parent.toml").write_text('name = "first"' + BASE + "[runs.a]")
    assert load('extends = "parent.toml"').name == "m"
    renamed = load('extends = "parent.toml"\nname = "second"', "name=third")
    assert (renamed.name, list(renamed.steps)) == ("third", ["a"])


def chain(key, length):
    return "[runs.r0]\n" + "".join(f'[runs.r{n + 1}]\n{key} = "r{n}"\n' for n in range(length))


LIMITS = {
    "name above": ('name = "../up"' + BASE + "[runs.a]", "name: "),
    "name inside": ('name = "a/b"' + BASE + "[runs.a]", "name: "),
    "long step": (f"{BASE}[runs.{'a' * 250}]", "can have 240 bytes, not 250"),
    "wide step": (f'{BASE}[runs."{"地" * 81}"]', "can have 240 bytes, not 243"),
    "long fold": (f"{BASE}[runs.{'a' * 238}]\nfolds = 2", "can have 240 bytes, not 244"),
    "deep list": (f"seed = {'[' * 3000}{']' * 3000}", "nested over 32 deep"),
    "deep table": (f"{'a.' * 3000}b = 1", "nested over 32 deep"),
    "long chain": (BASE + chain("init", 201), "chain of over 200 steps"),
    "a million": (
        f"{BASE}[runs.a]\nfolds = 100\nseeds = {[*range(100)]}\nsweep.epochs = {[*range(1, 101)]}",
        "runs.a: with this, the manifest has over 5,000 steps",
    ),
}


@pytest.mark.parametrize("case", LIMITS)
def test_what_is_past_a_limit_is_refused(load, case):
    text, words = LIMITS[case]
    assert words in refusal(load, text)


@pytest.mark.parametrize(
    "override", [f"{'a.' * 3000}b=1", f"seed={'[' * 3000}{']' * 3000}"], ids=len
)
def test_a_set_that_is_nested_too_deep_is_refused(load, override):
    assert "nested over 32 deep" in refusal(load, BASE + "[runs.a]", override)
