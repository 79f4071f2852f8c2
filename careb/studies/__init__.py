"""Studies: arms crossed with seeds, how they are run, and what they show."""
