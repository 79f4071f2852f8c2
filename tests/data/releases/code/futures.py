"""A study that starts from a stored run."""

from careb import Study

study = Study("lake", at=2, arms={"silent": {"meeting": False}}, metrics=["gain"], seeds=2)
