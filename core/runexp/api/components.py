"""Option types that refer to plugins, files or other steps, and their validation."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from runexp.api.registry import Plugin, Registry
from runexp.api.specs import Hints, field_help, resolve
from runexp.errors import suggest
from runexp.paths import locate, locate_or_name
from runexp.text.windows import Tokenizer


@dataclass(frozen=True)
class Component:
    """A plugin with its validated options."""

    plugin: Plugin
    options: Any

    @property
    def name(self) -> str:
        return self.plugin.spec.name

    @property
    def spec(self) -> Any:
        return self.plugin.spec

    @property
    def factory(self) -> Any:
        return resolve(self.plugin.spec.factory)

    @property
    def hints(self) -> Hints:
        """This encoder's default hyperparameters."""
        if self.spec.hints is None:
            return Hints(encoder=f'the encoder "{self.name}", which gives no hints')
        return resolve(self.spec.hints)(self.options)

    def load_tokenizer(self, folder: Path) -> Tokenizer:
        """The tokenizer of this encoder, as saved in `folder`. It needs no torch."""
        return resolve(self.spec.tokenizer)(self.options, folder)

    def continued(self, folder: Path) -> "Component":
        """This plugin, with its options adapted for fine-tuning the model in `folder`."""
        change = self.spec.continued and resolve(self.spec.continued)
        return Component(self.plugin, change(self.options, folder)) if change else self

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.options.model_dump(mode="json")}


def validate(model: type[BaseModel], table: Any, registry: Registry) -> Any:
    """`model.model_validate`, which also resolves plugins and rewords pydantic's errors."""
    try:
        return model.model_validate(table, context={"plugins": registry})
    except ValidationError as invalid:
        details = [_explain(model, error) for error in invalid.errors()]
        raise ValidationError.from_exception_data(model.__name__, details) from None


def _explain(model: type[BaseModel], error: Any) -> InitErrorDetails:
    kind, place, message = error["type"], error["loc"], error["msg"].removeprefix("Value error, ")
    if kind == "extra_forbidden" and len(place) == 1:
        message = f"there is no such key. {suggest(place[0], model.model_fields)}"
    elif message == "Field required" and place[0] in model.model_fields:
        message = f"this key is required. {field_help(model)[place[0]]}".strip()
    elif message.startswith("Input should"):
        expected = message.removeprefix("Input ").replace("tuple", "list")
        message = f"{expected.replace('dictionary', 'table')}, not {error['input']!r}."
    code = "missing" if kind == "missing" else "explained"
    explained = PydanticCustomError(code, "{message}", {"message": message})
    return {"type": explained, "loc": place, "input": error["input"]}


def _choice(kind: str) -> PlainValidator:
    def choose(value: Any, info: ValidationInfo) -> Component:
        if isinstance(value, Component):
            return value
        registry: Registry = (info.context or {})["plugins"]
        table = {"name": value} if isinstance(value, str) else value
        if not isinstance(table, dict) or not isinstance(table.get("name"), str):
            raise ValueError(
                f"should be a plugin's name, or a table of `name` and options, not {value!r}. "
                f"The {kind} plugins are: {', '.join(registry.names(kind))}."
            )
        plugin = registry.get(kind, table["name"])
        options = {key: option for key, option in table.items() if key != "name"}
        return Component(plugin, validate(plugin.spec.options, options, registry))

    return PlainValidator(choose)


def _path(value: Any) -> Path:
    if not isinstance(value, str | Path):
        raise ValueError(f"should be a path in quotes, not {value!r}.")
    return locate(value)


def _name_or_path(value: Any) -> str | Path:
    return locate_or_name(value) if isinstance(value, str) else _path(value)


class StepReference(str):
    """The name of another step, which must then run first."""

    __slots__ = ()


_AS_TABLE = PlainSerializer(Component.to_json)
_AS_TEXT = PlainSerializer(str, return_type=str)

EncoderChoice = Annotated[Component, _choice("encoder"), _AS_TABLE]
HeadChoice = Annotated[Component, _choice("head"), _AS_TABLE]
LossChoice = Annotated[Component, _choice("loss"), _AS_TABLE]
StrategyChoice = Annotated[Component, _choice("strategy"), _AS_TABLE]
ObjectiveChoice = Annotated[Component, _choice("objective"), _AS_TABLE]
ExecutorChoice = Annotated[Component, _choice("executor"), _AS_TABLE]
TrackerChoice = Annotated[Component, _choice("tracker"), _AS_TABLE]
# A file or folder, relative to the manifest. Its content goes into the step's fingerprint.
InputPath = Annotated[Path, PlainValidator(_path), _AS_TEXT]
# An `InputPath` if it looks like a path or exists, and otherwise a name, such as a hub model's.
NameOrPath = Annotated[str | Path, PlainValidator(_name_or_path), _AS_TEXT]
StepName = Annotated[str, AfterValidator(StepReference)]

KeyPath = tuple[str | int, ...]


def walk(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield (key path, value) for `value` and everything nested in it, components included."""
    yield path, value
    inner = value.options if isinstance(value, Component) else value
    if isinstance(inner, BaseModel | dict):
        for key, item in dict(inner).items():
            yield from walk(item, (*path, key))
    elif isinstance(inner, tuple | list):
        for index, item in enumerate(inner):
            yield from walk(item, (*path, index))
