"""A reporter that records its messages."""

from spoorkit import Reporter


class Listener(Reporter):
    def __init__(self):
        self.heard = ""

    def say(self, message):
        self.heard += message + "\n"
