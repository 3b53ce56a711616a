"""What is wrong on a device just now. Each trouble is said once, not at every try."""

from spoorkit.core.reporter import Reporter


class Troubles:
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._now: dict[str, str] = {}

    def set(self, topic: str, text: str, when_over: str = "") -> None:
        """Empty `text` ends the trouble."""
        before, self._now[topic] = self._now.get(topic, ""), text
        if text != before and (message := text or when_over):
            self._reporter.say(message)

    def about(self, *topics: str) -> str:
        return " ".join(filter(None, map(self._now.get, topics)))
