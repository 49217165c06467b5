"""What the planner chooses from the built-in portfolio. Nothing here trains."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from runexp.automl.planner import Planner
from runexp.automl.portfolio import load_portfolio
from runexp.automl.timing import Estimator
from runexp.errors import InputError
from runexp.steps import load_manifest
from runexp.training.defaults import Size

SENTENCES, DOCUMENTS = Size(4400, 440_000), Size(500, 1_400_000)
PORTFOLIO = load_portfolio()
OPTIONS = [option for stage in PORTFOLIO.stages for option in PORTFOLIO.options(stage)]


def planner(minutes, language="da", train=SENTENCES, speed=170e9, gpu=False):
    corpus = SimpleNamespace(has_character_positions=language == "zh", label_kind="flat spans")
    profile = SimpleNamespace(
        corpus=corpus, language=language, train=train, predicted=train.characters / 2, unlabelled=[]
    )
    return Planner(PORTFOLIO, Estimator(profile, 1, speed), 60 * minutes, gpu)


def outline(*arguments, **keys):
    plans = planner(*arguments, **keys)
    return plans.outline([], plans.budget)


def first_option(plans, stage, family):
    return next(option for option in plans.options(stage) if option.family == family)


def member(plans, stage, family, members=(), seconds=1e9):
    option = first_option(plans, stage, family)
    guess = plans.estimator.guess(option)
    steps = plans.steps(option, guess, members, seconds)
    return steps and plans.entry(option, guess, steps, members, stage)


def run_of(entry):
    return entry.tables[f"runs.{entry.name}"]


@pytest.mark.parametrize("language", ["es", "ru", None])
@pytest.mark.parametrize("train", [SENTENCES, DOCUMENTS])
def test_five_minutes_buy_a_pretrained_model_in_any_language(language, train):
    assert outline(5, language, train)[1].download


def test_a_larger_budget_buys_more_layers_and_then_more_members():
    assert [option.family for option in outline(0.5, "zh", Size(4000, 80_000))] == ["lstm"]
    layers = [outline(minutes, "zh", Size(4000, 80_000))[1].layers for minutes in (3, 6, 60)]
    assert layers == sorted(set(layers)) and layers[-1] == 12
    assert len(outline(600, "zh")) > len(outline(60, "zh"))
    assert outline(10, speed=1e14, gpu=True)[1].family == "xlmr_large"


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("minutes", [1, 2, 5, 10, 40, 600])
def test_english_and_chinese_get_only_their_own_models(language, minutes):
    downloads = [option for option in outline(minutes, language) if option.download]
    assert all(language in option.candidate.languages for option in downloads)


def test_long_texts_get_smaller_batches():
    sentences, documents = (member(planner(10, train=t), 0, "lstm") for t in (SENTENCES, DOCUMENTS))
    assert run_of(sentences)["batch_size"] == 32 and run_of(documents)["batch_size"] == 4


def test_a_frozen_encoders_pass_over_train_is_not_kept_back_from_its_training_time():
    plans = planner(20)
    guess = plans.estimator.guess(first_option(plans, 1, "xlmr_lstm"))
    entry = member(plans, 1, "xlmr_lstm")
    assert guess.encoding > 30 and entry.rest == pytest.approx(guess.rest - guess.encoding)


def test_plentiful_time_buys_more_epochs():
    plans = planner(10, "en")
    usual = member(plans, 2, "roberta")
    steps = [
        run_of(member(plans, 1, "roberta", (), n * usual.seconds))["steps"] for n in (2, 5, 99)
    ]
    assert steps[0] == run_of(usual)["steps"] < steps[1] < steps[2] == int(2.5 * steps[0])


def test_the_best_member_is_trained_for_longer_only_while_that_gains_on_dev():
    plans = planner(600, "en")
    members = [first := member(plans, 0, "lstm"), other := member(plans, 1, "minilm6", [first])]
    plans.scores = {first.name: 0.7, other.name: 0.8}
    assert member(plans, 3, "lstm", members) is None
    longer = member(plans, 3, "minilm6", members)
    assert run_of(longer)["steps"] == 2 * run_of(other)["steps"]
    assert run_of(longer)["head"] == run_of(other)["head"]
    assert member(plans, 3, "minilm6", members, other.seconds) is None
    for f1, goes_on in ((0.79, False), (0.81, True)):
        plans.scores[longer.name] = f1
        assert bool(member(plans, 3, "minilm6", [*members, longer])) == goes_on


def test_it_says_what_the_next_budget_would_add():
    plans = planner(1, "es", DOCUMENTS)
    members = [member(plans, 0, "lstm", seconds=60)]
    assert "--budget 2m" not in (advice := plans.larger_budget(members, 60))
    assert "--budget 5m" in advice
    assert replace(plans, unusable=set(PORTFOLIO.candidates)).larger_budget(members, 60) is None


@pytest.mark.parametrize("is_downloaded", [False, True])
def test_a_model_is_timed_without_downloading_its_weights(monkeypatch, is_downloaded):
    monkeypatch.setattr("runexp.hub.is_downloaded", lambda _: is_downloaded)
    option = first_option(plans := planner(10), 1, "xlmr_lstm")
    below = plans.trial_table(option, 8, [])["encoder"]["below"]
    assert below.get("random_weights", False) != is_downloaded and below["layers"] == option.layers
    assert "random_weights" not in str(member(plans, 1, "xlmr_lstm").tables)


def test_a_model_that_has_been_timed_may_fall_a_little_short_of_its_least():
    option = first_option(plans := planner(10), 1, "xlmr_lstm")
    guess = plans.estimator.guess(option)
    least, timed = (
        option.candidate.least.in_steps(guess.steps_in_epoch),
        replace(guess, is_guess=False),
    )
    assert plans.steps(option, timed, [], guess.seconds(least - 10))
    assert not plans.steps(option, guess, [], guess.seconds(least - 10))
    assert not plans.steps(option, timed, [], guess.seconds(least // 2))


def test_a_trial_corrects_the_guesses_for_other_models():
    option = first_option(plans := planner(10), 1, "xlmr_lstm")
    guess = plans.estimator.guess(option)
    plans.estimator.correct(option, guess, replace(guess, step=2 * guess.step, rest=2 * guess.rest))
    assert plans.estimator.speed == pytest.approx(85e9, rel=0.01)


def test_every_candidate_makes_a_valid_run():
    heads = [head for heads in PORTFOLIO.heads.values() for head in heads]
    whole = {
        option.family: option.candidate.run | {"encoder": option.encoder} for option in OPTIONS
    }
    runs = [*whole.values(), *(head | whole["lstm"] for head in heads)]
    runs = [PORTFOLIO.run | run for run in runs]
    manifest = load_manifest({"runs": {f"r{at}": run for at, run in enumerate(runs)}})
    assert len(manifest.steps) == len(runs)
    named = {name for stage in PORTFOLIO.stages for name in stage.candidates}
    assert named == PORTFOLIO.candidates.keys()


def test_every_download_can_be_announced():
    assert all(bool(option.download) == bool(option.candidate.megabytes) for option in OPTIONS)


def test_a_stage_needs_candidates(tmp_path):
    (file := tmp_path / "mine.toml").write_text('stages = [{ purpose = "A", share = 1 }]')
    with pytest.raises(InputError, match=r"stages\.0: .*either `candidates` or `longer"):
        load_portfolio(file)
