"""The base class of each pydantic model that is read from or written to a file, a database or a device."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class StoredModel(BaseModel):
    """A model whose fields each declare their stored key with `Field(alias=...)`, so that they can be renamed.

    A default is the meaning of an absent key, and so is part of the format.
    """

    model_config = ConfigDict(validate_by_name=True, validate_by_alias=True, serialize_by_alias=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        keys = cls.get_stored_keys()
        for name, field in cls.model_fields.items():
            if field.alias is None:
                raise TypeError(f"{cls.__name__}.{name} needs its stored key: Field(alias={name!r}).")
            if name != field.alias and name in keys:  # validation would give both fields the same value
                raise TypeError(f"{cls.__name__}.{name} is named like the stored key of another field.")

    @classmethod
    def get_stored_keys(cls) -> list[str]:
        return [field.alias for field in cls.model_fields.values() if field.alias]

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the model. Unlike pydantic, raise `TypeError` if a name in `update` is not a field."""
        if unknown := set(update or ()) - set(type(self).model_fields):
            raise TypeError(f"update names no field of {type(self).__name__}: {', '.join(sorted(unknown))}.")
        return super().model_copy(update=update, deep=deep)
