"""Countries and their states, checked against ISO 3166."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

import pycountry

from spoorkit.core.errors import SpoorkitError, needs_extra

_KOSOVO = "XKX"  # in wide use, though ISO has assigned none


@dataclass(frozen=True, slots=True)
class Place:
    country: str | None = None
    admin1: str | None = None

    @classmethod
    @cache
    def parse(cls, country: str | None, admin1: str | None = None) -> Self:
        """Take codes in any letter case. An unknown code is refused: it would silently fence out every species."""
        country, admin1 = (country or "").strip().upper(), (admin1 or "").strip().upper()
        if not country:
            if admin1:
                raise SpoorkitError(f"The state or region '{admin1}' needs a country as well.")
            return cls()
        if country == _KOSOVO:
            return cls(country)
        found = pycountry.countries.get(alpha_3=country)
        if found is None:
            hint = "such as KEN or USA"
            with suppress(LookupError):
                meant = pycountry.countries.lookup(country)
                hint = f"which for {meant.name} is {meant.alpha_3}"
            raise SpoorkitError(f"Unknown country code '{country}'. Give the three-letter ISO 3166 code, {hint}.")
        admin1 = admin1.removeprefix(f"{found.alpha_2}-")
        if admin1 and pycountry.subdivisions.get(code=f"{found.alpha_2}-{admin1}") is None:
            raise SpoorkitError(f"'{admin1}' is not a state or region code of {found.name} (ISO 3166-2, such as CA).")
        return cls(country, admin1 or None)

    def located(self, latitude: float | None, longitude: float | None) -> Place:
        """Fill in a US state from the nearest town, as SpeciesNet does."""
        if self.country != "USA" or self.admin1 or latitude is None or longitude is None:
            return self
        with needs_extra("us-states", "Finding a US state from coordinates"):
            import reverse_geocoder
        town = reverse_geocoder.search((latitude, longitude), mode=1, verbose=False)[0]
        states = {state.name: state.code[3:] for state in pycountry.subdivisions.get(country_code="US")}
        if town["cc"] == "US":
            return Place("USA", (states | {"Washington, D.C.": "DC"}).get(town["admin1"]))
        return Place("USA", town["cc"] if town["cc"] in ("AS", "GU", "MP", "PR", "UM", "VI") else None)
