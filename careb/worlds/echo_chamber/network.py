"""A network with heavy-tailed degrees, rewired until like is linked to like as much as asked."""

import random
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, zip_longest

import networkx as nx

from careb.core.errors import InputError

BANDS = {"low": (0.02, 0.10), "medium": (0.12, 0.20), "high": (0.22, 0.30)}
EXPONENT = 2.4
_MIXING, _PATIENCE = 10, 200  # Swaps tried for each link: to forget how it was built, and to reach the band.

Link = tuple[str, str]


def zipf_degrees(size: int, mean: int, rng: random.Random) -> list[int]:
    """Largest first. They have this mean (less one link's end if the total is odd), and some network has them."""
    drawn = rng.choices(range(1, size), [k**-EXPONENT for k in range(1, size)], k=size)
    total, scale = size * mean // 2 * 2, size * mean / sum(drawn)
    degrees = [max(1, min(size - 1, round(k * scale))) for k in drawn]
    excess = sum(degrees) - total
    while excess:
        i, step = rng.randrange(size), 1 if excess < 0 else -1
        if 1 <= degrees[i] + step < size:
            degrees[i] += step
            excess += step
    degrees.sort(reverse=True)
    while not nx.is_graphical(degrees):
        degrees = sorted([degrees[0] - 1, *degrees[1:-1], degrees[-1] + 1], reverse=True)
    return degrees


def seating(stances: Mapping[str, int], hubs: str, rng: random.Random) -> list[str]:
    """Agents from the best linked to the least. The first tenth are the hubs."""
    order = rng.sample(list(stances), len(stances))
    pro, anti = [name for name in order if stances[name] > 0], [name for name in order if stances[name] < 0]
    sides = {"random": [order], "pro": [pro], "anti": [anti], "mixed": rng.sample([pro, anti], 2)}[hubs]
    if not all(sides):
        raise InputError(f"hubs={hubs} needs agents on a side that has none. Change their stances, or use hubs=random.")
    chosen = [name for name in chain(*zip_longest(*sides)) if name][: max(1, len(order) // 10)]
    return list(dict.fromkeys([*chosen, *order]))


def wired(seats: Sequence[str], degrees: Sequence[int], rng: random.Random) -> list[Link]:
    """A random network in which each agent has its degree."""
    links = [(seats[u], seats[v]) for u, v in sorted(map(sorted, nx.havel_hakimi_graph(degrees).edges))]
    swap = _swapper(links, rng)
    for _ in range(_MIXING * len(links)):
        swap(lambda *ends: True)
    return links


def rewire(links: list[Link], stances: Mapping[str, int], homophily: str, rng: random.Random) -> float:
    """Swap the ends of links in place, towards the middle of the band. Returns the assortativity reached."""
    low, high = BANDS[homophily]
    ends = [stances[name] for link in links for name in link]
    # Swaps keep the ends' mean and variance, so the correlation moves with the sum of products alone.
    offset, spread = sum(ends) ** 2, len(ends) * sum(end * end for end in ends) - sum(ends) ** 2
    if not spread:
        raise InputError("All agents have one stance, so no network is more or less homophilous. Vary their stances.")
    products = sum(stances[u] * stances[v] for u, v in links)

    def miss(total: int) -> float:
        return (2 * len(ends) * total - offset) / spread - (low + high) / 2

    def closer(a: str, b: str, c: str, d: str) -> bool:
        nonlocal products
        after = products + (stances[a] - stances[c]) * (stances[d] - stances[b])
        if abs(miss(after)) > abs(miss(products)):
            return False
        products = after
        return True

    swap = _swapper(links, rng)
    for _ in range(_PATIENCE * len(links)):
        if abs(miss(products)) < (high - low) / 16:
            break
        swap(closer)
    reached = miss(products) + (low + high) / 2
    if not low <= reached <= high:
        raise InputError(
            f"Rewiring cannot reach {homophily} homophily ({low:.2f} to {high:.2f}) with these degrees: it got to "
            f"{reached:.2f}. Use more agents, a lower degree or another band."
        )
    return reached


def _swapper(links: list[Link], rng: random.Random) -> Callable[[Callable[[str, str, str, str], bool]], None]:
    """A function that tries to turn a random a-b and c-d into a-d and c-b, if `accept(a, b, c, d)`."""
    linked = {*links, *((v, u) for u, v in links)}

    def swap(accept: Callable[[str, str, str, str], bool]) -> None:
        i, j = rng.randrange(len(links)), rng.randrange(len(links))
        (a, b), (c, d) = links[i], links[j][:: rng.choice((1, -1))]
        if len({a, b, c, d}) == 4 and (a, d) not in linked and (c, b) not in linked and accept(a, b, c, d):
            linked.difference_update([(a, b), (b, a), (c, d), (d, c)])
            linked.update([(a, d), (d, a), (c, b), (b, c)])
            links[i], links[j] = (a, d), (c, b)

    return swap
