"""Reading texts from a pandas DataFrame, and adding predictions to it."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from runexp.errors import InputError, suggest
from runexp.prediction.columns import OutputColumns
from runexp.records import Example

if TYPE_CHECKING:
    import pandas as pd

_DTYPES = {str: "string", int: "int64", float: "float64", bool: "bool"}


def read_frame(frame: "pd.DataFrame", text_field: Any) -> Iterator[Example]:
    """An example for each row. A missing value is an empty text."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"predict_frame takes a pandas DataFrame, not a {type(frame).__name__}. Convert it, "
            "as with `to_frame()` or `to_pandas()`, or give the texts to `predict`."
        )
    names = list(frame.columns)
    if text_field is None:
        text_field = names[0] if len(names) == 1 else "text"
    if names.count(text_field) != 1:
        cause = "several columns" if text_field in names else "no column"
        raise InputError(
            f"the frame has {cause} {text_field!r}. Name the column of the text as `text_field`. "
            f"{suggest(str(text_field), map(str, names))}"
        )
    texts = _texts(frame.iloc[:, names.index(text_field)])
    return (Example(str(at), text) for at, text in enumerate(texts))


def add_columns(
    frame: "pd.DataFrame", output: OutputColumns, predicted: Iterable[Example]
) -> "pd.DataFrame":
    """A new frame, with the predictions for each row beside it."""
    import pandas as pd

    columns = output.fill(map(str, frame.columns), predicted)
    new_rows = [(at, row) for at, rows in enumerate(columns.cells) for row in rows]
    result = frame.take([at for at, _ in new_rows])
    # The row of an unanswered text has no offsets.
    dtypes = _DTYPES | ({int: "Int64"} if output.unknown else {})
    added = {
        name: pd.Series([row[at] for _, row in new_rows], dtype=dtypes[kind]).array
        for at, (name, kind) in enumerate(columns.types.items())
    }
    return pd.concat([result, pd.DataFrame(added, index=result.index)], axis=1)


def _texts(column: "pd.Series[Any]") -> Iterator[str]:
    for (key, value), is_missing in zip(column.items(), column.isna(), strict=True):
        if is_missing or isinstance(value, str):
            yield "" if is_missing else value
        elif isinstance(value, int | float):
            # pandas turns a column of integers into floats if it has a missing value.
            yield str(value).removesuffix(".0")
        else:
            raise InputError(
                f"row {key!r} of {column.name!r} holds a {type(value).__name__}, not a text. "
                "Convert the column to strings."
            )
