"""The metadata that a published Camtrap DP package needs, as project settings."""

import re
from typing import Literal, get_args

from pydantic import ConfigDict, Field, model_validator

from spoorkit.core.options import License, SamplingDesign
from spoorkit.core.stored_model import StoredModel

ContributorRole = Literal["contact", "principalInvestigator", "rightsHolder", "publisher", "contributor"]


class Contributor(StoredModel):
    """A credited person or organisation. Text such as "Name; contact; name@example.org; Institute" is parsed."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    name: str = Field(alias="name", min_length=1, max_length=200)
    role: ContributorRole = Field(default="contributor", alias="role")
    email: str | None = Field(default=None, alias="email", max_length=200, pattern=r"^[^@\s]+@[^@\s]+\.[^@\s]+$")
    organization: str | None = Field(default=None, alias="organization", max_length=200)

    @model_validator(mode="before")
    @classmethod
    def _parse_text(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        name, *parts = (part.strip() for part in value.split(";"))
        roles = {role.lower(): role for role in get_args(ContributorRole)}
        fields = {"name": name}
        for part in filter(None, parts):
            role = roles.get(re.sub(r"[\s_-]", "", part.lower()))
            field = "role" if role else "email" if "@" in part else "organization"
            if field in fields:
                raise ValueError(f"{value!r} has a second {field}, {part!r}. The roles are {', '.join(roles.values())}")
            fields[field] = role or part
        return fields


class Publication(StoredModel):
    """Every export publishes these as they are, so they should name no secret location."""

    description: str = Field(default="", alias="description", max_length=5_000)
    license: License | None = Field(default=None, alias="license")
    contributors: list[Contributor] = Field(default=[], alias="contributors", max_length=100)
    sampling_design: SamplingDesign | None = Field(default=None, alias="sampling_design")
