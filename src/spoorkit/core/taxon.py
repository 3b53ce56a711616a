"""Taxa, and the few labels that are not taxa but stand beside them."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

Rank = Literal["kingdom", "class", "order", "family", "genus", "species"]
# A rank's position here is the length of a lineage that ends at it.
RANKS: tuple[Rank, ...] = ("kingdom", "class", "order", "family", "genus", "species")
Lineage = tuple[str, ...]
_INFORMAL_PREFIX = "sp. "
Ranges = Mapping[str, Mapping[str, Mapping[str, Sequence[str]]]]
"""SpeciesNet's geofence: a taxon's path, then `allow` or `block`, then a country, then its states."""


@dataclass(frozen=True, slots=True)
class Taxon:
    """A label in SpeciesNet's scheme. Names drift between its releases; `id` does not."""

    id: str
    lineage: Lineage
    """Class, order, family, genus and species epithet, in lower case, as far as they are known."""
    common_name: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `id;class;order;family;genus;species;common name`."""
        fields = text.strip().split(";")
        if len(fields) != 7:
            raise ValueError(f"a label has 7 fields separated by ';', but {text!r} has {len(fields)}")
        return cls(fields[0], _trimmed(fields[1:6]), fields[6])

    @classmethod
    def named(cls, lineage: Iterable[str], common_name: str) -> Self:
        """Make a taxon whose id follows from its names."""
        names, common_name = _trimmed(lineage), common_name.replace(";", ",")
        return cls(str(uuid.uuid5(uuid.NAMESPACE_OID, ";".join(names) or common_name)), names, common_name)

    @classmethod
    def create_informal(cls, group: Iterable[str], common_name: str) -> Self:
        """Return a species that is known only by `common_name` and the lineage of its `group`, such as a family."""
        ranks = (*group, "", "", "", "")[:4]
        return cls.named((*ranks, _INFORMAL_PREFIX + common_name.lower().replace(";", ",")), common_name)

    def __str__(self) -> str:
        return f"{self.id};{self.path};{self.common_name}"

    @property
    def path(self) -> str:
        """`class;order;family;genus;species`, the key of a geofence."""
        return ";".join(self.lineage + ("",) * (5 - len(self.lineage)))

    @property
    def is_organism(self) -> bool:
        return self == ANIMAL or (bool(self.lineage) and self != UNKNOWN)

    @property
    def has_lineage(self) -> bool:
        """Whether its class is known, which matching by a higher rank needs."""
        return self.is_organism and any(self.lineage[:1])

    @property
    def is_informal(self) -> bool:
        return len(self.lineage) == 5 and self.lineage[4].startswith(_INFORMAL_PREFIX)

    @property
    def is_human(self) -> bool:
        return self.lineage[3:4] == ("homo",)

    @property
    def scientific_name(self) -> str:
        if not self.is_organism or self.is_informal:
            return ""
        return " ".join(self.lineage[3:] or self.lineage[-1:] or ("animalia",)).capitalize()

    @property
    def label(self) -> str:
        """The name to show."""
        return "unknown" if self == UNKNOWN else self.common_name or self.scientific_name

    def includes(self, other: Taxon) -> bool:
        """Whether `other` is this taxon or lies below it."""
        return self.is_organism and other.is_organism and other.lineage[: len(self.lineage)] == self.lineage

    def refines(self, other: Taxon) -> bool:
        """Whether this taxon lies strictly below `other`."""
        return other.includes(self) and self.lineage != other.lineage


def _trimmed(names: Iterable[str]) -> Lineage:
    joined = ";".join(names).rstrip(";")
    return tuple(joined.split(";")) if joined else ()


ANIMAL = Taxon.parse("1f689929-883d-4dae-958c-3d57ab5b6c16;;;;;;animal")
BLANK = Taxon.parse("f1856211-cfb7-4a5b-9158-c0f72fd09ee6;;;;;;blank")
HUMAN = Taxon.parse("990ae9dd-7a59-4344-afcb-1b7b21368000;mammalia;primates;hominidae;homo;sapiens;human")
VEHICLE = Taxon.parse("e2895ed5-780b-48f6-8a11-9e27cb594511;;;;;;vehicle")
UNKNOWN = Taxon.parse("f2efdae9-efb8-48fb-8a91-eccf79ab4ffb" + ";no cv result" * 6)


class Taxonomy:
    """The taxa that answers can be rolled up to."""

    def __init__(self, taxa: Iterable[Taxon]) -> None:
        self.taxa = [taxon for taxon in (*taxa, ANIMAL, HUMAN) if taxon.is_organism]
        self._by_lineage = {taxon.lineage: taxon for taxon in self.taxa}

    def ancestor(self, taxon: Taxon, rank: Rank) -> Taxon | None:
        """`taxon` at `rank`; None if it is not known that finely, or the ancestor is not listed."""
        depth = RANKS.index(rank)
        if not taxon.is_organism or len(taxon.lineage) < depth or (depth and not taxon.lineage[depth - 1]):
            return None
        return self._by_lineage.get(taxon.lineage[:depth])
