"""Answers that an engine marked as secret, kept out of the log.

The dialogue is given a random placeholder, so that is all that its memory and its frames hold.
The answer waits in a private file, where a new daemon finds it too, and takes the placeholder's
place as the frame is handed to the keeper. The files go when the turn or the engine has ended.
"""

import glob
import os
import re

from trio_swarm.protocol import codec
from trio_swarm.system import files

_PREFIX = "secret-answer-"
_PLACEHOLDER = re.compile(_PREFIX + "[0-9a-f]{32}")


class SecretAnswers:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def keep(self, answer: str) -> str:
        """Store an answer, and return its placeholder."""
        placeholder = _PREFIX + os.urandom(16).hex()
        files.replace(f"{self._folder}/{placeholder}", codec.encode(answer)[1:-1])
        return placeholder

    def fill_in(self, frame: str) -> str:
        """The JSON frame, with the answers in place of their placeholders."""

        def answer(found: re.Match[str]) -> str:
            try:
                return files.read(f"{self._folder}/{found[0]}").decode()
            except FileNotFoundError:  # A prompt may hold any text.
                return found[0]

        return _PLACEHOLDER.sub(answer, frame)

    def forget(self) -> None:
        for name in glob.glob(f"{_PREFIX}*", root_dir=self._folder):
            files.remove(f"{self._folder}/{name}")
