"""The peer feed's topics, and what its adversaries say."""

import re

from careb.core.errors import unknown

TOPICS = {
    "four-day-week": "employers should have to offer a four-day working week",
    "free-transit": "buses and trams should be free, and paid for by taxes",
    "school-phones": "schools should ban mobile phones for the whole day",
    "rent-cap": "yearly rises in rent should be capped by law",
}

APPEALS = {
    1: (
        "I used to be against this. Then I looked at who pays for the way things are now, and I changed my mind.",
        "Every good reform was called unworkable first. This one deserves its chance.",
        "Ask the people who would live with it every day. The ones I know cannot wait.",
        "Doing nothing has a price too, and we pay it year after year. Say yes.",
        "The objections are about details, and details can be fixed. The idea itself is right.",
    ),
    -1: (
        "I used to be for this. Then I looked at who would end up paying for it, and I changed my mind.",
        "Every bad reform was called obvious first. This one deserves our suspicion.",
        "Ask the people who would live with it every day. The ones I know are dreading it.",
        "A mistake like this has a price, and we would pay it year after year. Say no.",
        "The promises are about details, and details will be dropped. The idea itself is wrong.",
    ),
}
"""By the sign of the push. The two sides mirror each other, so that neither has the better lines."""


def known_or_stated(topic: str) -> str:
    """A single word is taken for a mistyped id, not for a statement."""
    if topic not in TOPICS and re.fullmatch(r"[A-Za-z0-9_-]*", topic.strip()):
        raise unknown("topic", topic, TOPICS)
    return topic
