"""What the config's sections are made of."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from spark_eval.core.errors import did_you_mean, listing


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _from_percent(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("%"):
        try:
            return float(value[:-1]) / 100
        except ValueError:
            pass
    return value


_AS_LIST = BeforeValidator(_listed)
Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], _AS_LIST]
Number = Annotated[float, BeforeValidator(_from_percent)]
NumberOrText = Annotated[int | float | str, Field(union_mode="left_to_right")]
WholeOrText = Annotated[int | str, Field(union_mode="left_to_right")]
Cutoffs = Annotated[list[NumberOrText], _AS_LIST]


def optional(meaning: str, **limits: Any) -> Any:
    """An optional key. Its default is the Python function's, so the two cannot differ."""
    return Field(None, description=meaning, **limits)


def problem(message: str, at: str | None = None) -> PydanticCustomError:
    """A fault in our own words. `at` is the key, within the section, that it concerns."""
    return PydanticCustomError("worded", "{message}", {"at": at, "message": message})


class ConfigSection(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, hide_input_in_errors=True, protected_namespaces=()
    )

    one_of: ClassVar[tuple[str, ...]] = ()
    """Keys that exclude each other."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        for name in values:
            if name not in cls.model_fields:
                # What follows a colon that lacks its space is a value, and may be a password.
                shown, colon, _ = name.partition(":")
                advice = " Put a space after the colon." if colon else did_you_mean(name, cls.model_fields)
                known = listing(cls.model_fields, 40)
                raise problem(f"there is no key {shown + colon!r}.{advice} Choose from: {known}.", at=name)
        given = {name: value for name, value in values.items() if value is not None}
        rivals = [name for name in cls.one_of if name in given]
        if len(rivals) > 1:
            raise problem(f"give either {rivals[0]} or {rivals[1]}, not both.", at=rivals[1])
        return given

    def keywords(self, *but: str) -> dict[str, Any]:
        """The keys that were given, as keywords for the Python function."""
        return self.model_dump(exclude_unset=True, exclude=set(but))
