"""Random streams. Each is named by what it is for, never by the arm, so the arms of a study share their draws."""

import hashlib
import random


def seed_for(*address: object) -> int:
    """A 63-bit seed that is the same in every process, whatever PYTHONHASHSEED is."""
    return int.from_bytes(hashlib.blake2b(ascii(address).encode(), digest_size=8).digest()) >> 1


def stream(*address: object) -> random.Random:
    return random.Random(seed_for(*address))
