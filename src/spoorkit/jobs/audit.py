"""Keep watch on a fast run: a sample of its shortcuts also goes through the full path."""

from dataclasses import dataclass

from spoorkit.core.observations import Kind, kind_of
from spoorkit.core.reporter import Reporter
from spoorkit.models.answers import Answers
from spoorkit.models.evidence import Evidence

_FEWEST_MISSES, _MOST_MISSED = 2, 0.01


@dataclass
class Audit:
    judge: Answers
    reporter: Reporter
    frames: int = 0
    shortcuts: int = 0
    audited: int = 0
    occupied: int = 0
    """Of the audited frames, those in which the full path was sure of an animal, person or vehicle."""
    missed: int = 0
    """Of those, the ones that the shortcut called blank, or in which it saw no person although there is one."""
    has_backed_off: bool = False
    must_find_people: bool = False
    """Forbids shortcuts, which can miss a person whom the full path finds."""

    @property
    def allows_shortcuts(self) -> bool:
        return not (self.has_backed_off or self.must_find_people)

    def summarize_evidence(self, evidence: Evidence) -> tuple[bool, bool]:
        """Return what rounding must not change: whether the frame is blank, and whether it may show a person."""
        return self.is_blank(evidence), any(kind_of(seen.taxon) is Kind.HUMAN for seen in self.judge(evidence))

    def is_blank(self, evidence: Evidence) -> bool:
        return all(seen.kind is Kind.BLANK for seen in self.judge(evidence))

    def _has_person(self, evidence: Evidence) -> bool:
        return any(seen.kind is Kind.HUMAN for seen in self.judge(evidence))

    def add(self, evidence: Evidence, shortcut: Evidence | None) -> None:
        self.frames += 1
        self.shortcuts += evidence.shortcut
        if shortcut:
            self.audited += 1
            is_occupied = any(seen.kind not in (Kind.BLANK, Kind.UNKNOWN) for seen in self.judge(evidence))
            self.occupied += is_occupied
            lacks_person = self._has_person(evidence) and not self._has_person(shortcut)
            self.missed += lacks_person or (is_occupied and self.is_blank(shortcut))
        if not self.has_backed_off and self.missed >= max(_FEWEST_MISSES, _MOST_MISSED * self.occupied):
            self.has_backed_off = True
            self.reporter.say(
                f"The shortcuts missed something in {self.missed} of {self.audited} frames that were checked. They "
                "stop here, and the frames that took one will be looked at again."
            )

    def in_words(self) -> str:
        checked = (
            f"{self.audited:,} more went both ways: the full path found something in {self.occupied:,}, and the "
            f"shortcut would have missed it in {self.missed:,}."
        )
        return f"{self.shortcuts:,} of {self.frames:,} frames took a shortcut. " + (
            checked if self.audited else "That was too few to draw any for a check."
        )
