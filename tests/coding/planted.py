"""Texts whose codes are known, and coders whose errors are."""

import json
import zlib

import numpy as np
import pandas as pd
from pydantic import Field

import careb
from careb.coding.contrasts import StudyCodes
from careb.coding.texts import Texts
from careb.stats.corrected import Corrected, Sample
from careb.studies.results import findings_of
from careb.testing import ScriptedModel

CODEBOOK = {"offer": "The speaker offers to share something.", "threat": "The speaker threatens someone."}


def truth(texts):
    texts = pd.Series(list(texts))
    return pd.DataFrame(
        {"text": texts, "offer": texts.str.contains("share") * 1, "threat": texts.str.contains("else") * 1}
    )


def talk(size=300):
    rng = np.random.default_rng(0)
    texts = [
        f"{'I share' if rng.random() < 0.3 else 'we wait'} {'or else' * (rng.random() < 0.1)} {n}" for n in range(size)
    ]
    return pd.DataFrame({"conversation": np.arange(size) // 5, "text": [" ".join(text.split()) for text in texts]})


def shown(prompt):
    text = prompt.partition("\nText: ")[2].split("\n")[0]
    return json.loads(text) if text.startswith('"') else text


def coder(fooled_by="nothing fools it", refuses="it refuses nothing"):
    """It is right, except that it finds an offer in half of the texts with one word."""

    def script(prompt, answer):
        text = shown(prompt)
        fooled = fooled_by in text and zlib.crc32(text.encode()) % 2 == 1
        codes = ["offer"] * ("share" in text or fooled) + ["threat"] * ("else" in text)
        return "I would rather not." if refuses in text else {"codes": codes}

    return ScriptedModel(script)


class Market(careb.World):
    """Each says one thing in a round."""

    reflects = False
    offers: float = Field(0.2, description="How often a speaker offers to share.")
    manner: str = Field("well", description="How each text begins.")

    def round(self, society):
        rng = society.rng("talk")
        for number in range(30):
            words = "I share" if rng.random() < self.offers else "we wait"
            society.emit(
                careb.Event("An", "speech", "said", quote=f"{self.manner} {words} {rng.random():.6f} {number}")
            )
        yield []


MARKET = careb.Scenario("market", world=Market(), agents=[careb.Agent("An"), careb.Agent("Bo")], rounds=1)


def market_study(folder):
    arms = {"generous": {"offers": 0.7}, "formal": {"manner": "kindly"}}
    return careb.Study(MARKET, arms=arms, metrics=["rounds_played"], seeds=10).run(folder, workers=1, progress=False)


ERRORS = {
    "common errors": {"invented": 0.3},
    "rare errors": {"invented": 0.01},
    "repeated texts": {"invented": 0.1, "distinct": 1500},
}


def null_contrasts(study, trials, invented, distinct=None):
    """The contrasts of a code that every arm has equally, where the coder invents it in all arms but the baseline.

    The study lends its design. Each run has 1,000 texts, of which 400 in all are labelled. With `distinct`, an arm's
    runs draw theirs from so many, which are not another arm's.
    """
    findings, rng = findings_of(study), np.random.default_rng(0)
    runs = np.arange(len(findings.complete)).repeat(1000)
    rows = pd.DataFrame(list(findings.complete)).iloc[runs]
    arms = pd.factorize(rows["arm"])[0]
    for _ in range(trials):
        said = rng.integers(distinct, size=len(runs)) + distinct * arms if distinct else np.arange(len(runs))
        texts = Texts("", rows.assign(text=said).reset_index(), "seed", pd.factorize(rows["seed"])[0], runs=runs)
        names = np.array(texts.distinct)
        labels = names % 5 == 0 if distinct else rng.random(len(names)) < 0.2
        guesses = labels | ((rng.random(len(names)) < invented) & (np.bincount(texts.numbers, arms) > 0))
        sample = Sample(texts.numbers, np.isin(np.arange(len(names)), pd.unique(rng.permutation(texts.numbers))[:400]))
        corrected = Corrected(sample, guesses * 1.0, labels * 1.0)
        yield StudyCodes(findings, texts, {"code": guesses * 1.0}, {"code": corrected}).contrasts()
