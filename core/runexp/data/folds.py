"""Dividing the train split into folds."""

from collections.abc import Sequence

from runexp.data.holdout import related
from runexp.errors import InputError, count
from runexp.records import Example
from runexp.text.normalising import Normalisation


def assign_folds(
    examples: Sequence[Example], folds: int, seed: int, rules: Sequence[Normalisation] = ()
) -> list[int]:
    """Each record's fold. Identical texts, and the sentences of one document, share one."""
    groups = related(examples, rules)
    if len(groups) < folds:
        raise InputError(
            f"{folds} folds need as many different texts or documents, and the train split has "
            f"{count(len(groups), 'such group')}. Lower `folds`."
        )
    from sklearn.model_selection import GroupKFold

    group_of = {index: number for number, group in enumerate(groups) for index in group}
    numbers = [group_of[index] for index in range(len(examples))]
    splitter = GroupKFold(folds, shuffle=True, random_state=seed % 2**32)
    parts = enumerate(splitter.split(numbers, groups=numbers))
    fold_of = {int(index): fold for fold, (_, held_out) in parts for index in held_out}
    return [fold_of[index] for index in range(len(examples))]
