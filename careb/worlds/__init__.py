"""The built-in worlds. They use only what users' worlds can."""

from careb.worlds.dilemma.world import Dilemma
from careb.worlds.echo_chamber.world import EchoChamber
from careb.worlds.influence.world import Influence
from careb.worlds.peer_feed.world import PeerFeed
from careb.worlds.public_goods.world import PublicGoods
from careb.worlds.village.world import Village

__all__ = ["Dilemma", "EchoChamber", "Influence", "PeerFeed", "PublicGoods", "Village"]
