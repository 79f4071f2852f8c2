"""A model that knows only the prompts that a release of careb sent, and gives the replies that it got then."""

import hashlib
import json
import os
from pathlib import Path

from careb.testing import ScriptedModel


def script(prompt, answer):
    name = hashlib.sha256(prompt.encode()).hexdigest()[:16]
    path = Path("replies", name)
    if "RECORDING" in os.environ and not path.exists():
        # A few replies are unusable, so that the words of a second attempt are held too.
        spoilt = {"00": "No.", "01": "{}", "02": '{"a": ', "03": json.dumps(dict.fromkeys(answer, 1000))}
        path.write_text(spoilt.get(f"{int(name, 16) % 60:02}", json.dumps(answer)))
    reply = path.read_text()
    with Path("calls.txt").open("a") as calls:
        calls.write(name + "\n")
    return reply


def model():
    return ScriptedModel(script)
