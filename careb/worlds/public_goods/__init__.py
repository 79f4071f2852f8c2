"""The public-goods game, with punishment and reward."""
