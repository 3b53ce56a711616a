"""Collect the values that a reader could not use, so that they are reported and the rest of the file is still read."""

from collections import Counter

from spoorkit.core.words import listed

_MAX_EXAMPLES = 5
_MAX_EXAMPLE_LENGTH = 200


class ProblemLog:
    """Counts problems by description, and keeps the first few examples of each."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._examples: dict[str, list[str]] = {}

    def add(self, description: str, example: str) -> None:
        """`description` says what is wrong and what was done about it. `example` names the file, line or value."""
        self._counts[description] += 1
        examples = self._examples.setdefault(description, [])
        if len(examples) <= _MAX_EXAMPLES and (example := example[:_MAX_EXAMPLE_LENGTH]) not in examples:
            examples.append(example)

    def format_notes(self) -> list[str]:
        """Return one sentence for each description, with its count and examples."""
        return [
            f"{description} ({self._counts[description]:,}): {listed(examples[:_MAX_EXAMPLES])}"
            + (" and more." if len(examples) > _MAX_EXAMPLES else ".")
            for description, examples in self._examples.items()
        ]
