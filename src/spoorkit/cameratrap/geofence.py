"""Which taxa may be reported where: a pack's range data, under the user's own rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from spoorkit.cameratrap.place import Place
from spoorkit.core.taxon import Ranges, Taxon

# SpeciesNet's range data lists these regions under another code. Their own would exclude nearly every species.
_ALTERNATIVE_REGIONS = {
    Place("XKX"): Place("SRB"),
    Place("USA", "AS"): Place("ASM"),
    Place("USA", "GU"): Place("GUM"),
    Place("USA", "MP"): Place("MNP"),
    Place("USA", "PR"): Place("PRI"),
    Place("USA", "UM"): Place("UMI"),
    Place("USA", "VI"): Place("VIR"),
}
# The only species among the labels of SpeciesNet 4.0.3a that have no range data, and so would be permitted everywhere.
_MISSING_RANGES = {
    "mammalia;carnivora;canidae;canis;lupus dingo": ("AUS",),
    "reptilia;squamata;helodermatidae;heloderma;suspectum": ("MEX", "USA"),
    "reptilia;testudines;emydidae;actinemys;marmorata": ("CAN", "MEX", "USA"),
}


def add_missing_ranges(ranges: Ranges) -> Ranges:
    """Return `ranges` with the countries of the species that SpeciesNet's data omits. Empty `ranges` stay empty."""
    additions: Ranges = {
        path: {"allow": dict.fromkeys(countries, ()), **ranges.get(path, {})}
        for path, countries in _MISSING_RANGES.items()
    }
    return {**ranges, **additions} if ranges else ranges


@dataclass(frozen=True, slots=True)
class Rule:
    """Covers the taxon and all below it; with no place, everywhere."""

    taxon: Taxon
    verdict: Literal["allow", "block"]
    place: Place = field(default_factory=Place)

    def applies_at(self, place: Place) -> bool:
        return self.place.country in (None, place.country) and self.place.admin1 in (None, place.admin1)


@dataclass(frozen=True)
class Geofence:
    ranges: Ranges = field(default_factory=dict)
    rules: Sequence[Rule] = ()

    def permits(self, taxon: Taxon, place: Place) -> bool:
        if rules := [rule for rule in self.rules if rule.applies_at(place)]:
            if taxon.is_human:
                return True
            # Allowing a species allows its family too, or nothing could be rolled up to it.
            if any(rule.verdict == "allow" and rule.taxon.refines(taxon) for rule in rules):
                return True
            if covering := [rule for rule in rules if rule.taxon.includes(taxon)]:
                return max(covering, key=_specificity).verdict == "allow"
        if place in _ALTERNATIVE_REGIONS and place not in self._listed_regions:
            place = _ALTERNATIVE_REGIONS[place]
        return self._in_range(taxon, place)

    @cached_property
    def _listed_regions(self) -> set[Place]:
        codes = {
            (country, state)
            for entry in self.ranges.values()
            for country, states in entry.get("allow", {}).items()
            for state in (None, *states)
        }
        return {Place(country, state) for country, state in codes}

    def _in_range(self, taxon: Taxon, place: Place) -> bool:
        entry = self.ranges.get(taxon.path)
        if not place.country or not entry:
            return True
        if allowed := entry.get("allow"):
            states = allowed.get(place.country)
            if states is None or (states and place.admin1 and place.admin1 not in states):
                return False
        states = entry.get("block", {}).get(place.country)
        return states is None or (bool(states) and place.admin1 not in states)


def _specificity(rule: Rule) -> tuple[int, bool, bool, bool]:
    return len(rule.taxon.lineage), bool(rule.place.admin1), bool(rule.place.country), rule.verdict == "block"
