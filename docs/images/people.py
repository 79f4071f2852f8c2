"""Draws the README's picture: python docs/images/people.py

The rules play here. The model's games and the modules' gains take hours, so they are read from public-goods.md.
"""

import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import careb

HERE = Path(__file__).parent
PAGE = (HERE.parent / "public-goods.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")
BLUE, ORANGE = "#0072B2", "#D55E00"
MODELS = {"bare": ("SmolLM3 3B, no modules", ":"), "modules": ("With modules (one game each)", "-")}


def numbers(row):
    """Those in the page's table row that begins so, if there is one."""
    found = re.search(rf"^\| {row} \|(.*)", PAGE, re.MULTILINE)
    return [float(number) for number in re.findall(r"-?\d+\.\d+", found[1] if found else "")]


def courses(panel, table, title):
    panel.plot(table["round"], table["people"], "o-", color="0.1", markersize=4, label="People in 16 cities")
    panel.fill_between(table["round"], table["low"], table["high"], color="0.9", linewidth=0, label="95% interval")
    panel.plot(table["round"], table["agents"], color=BLUE, linewidth=2, label="Rules fitted to 8 of those cities")
    for mind, (label, style) in MODELS.items():
        if shares := numbers(f"{title}, {mind}"):
            panel.plot(table["round"], shares, style, color=ORANGE, label=label)
    panel.set(xlabel="Round", xticks=range(1, 11), ylim=(0, 1.02))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.set_title(title, loc="left", fontweight="bold")


def gains(panel):
    modules = ["Empathy", "Ethics", "Identity", "A-BDI", "All four"]
    for column, (label, colour) in enumerate({"giving": BLUE, "punishing": "#009E73"}.items()):
        for row, module in enumerate(modules):
            gain, low, high = numbers(module)[3 * column : 3 * column + 3]
            height = row + 0.24 * column - 0.12
            panel.plot([low, high], [height, height], color=colour)
            panel.plot(gain, height, "o", color=colour, markersize=4, label=None if row else label)
    panel.axvline(0, color="0.7", linewidth=0.8, zorder=0)
    panel.set(yticks=range(len(modules)), yticklabels=modules, xlabel="Error saved on students' next move")
    panel.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    panel.invert_yaxis()
    panel.legend(frameon=False, loc="center right")
    panel.set_title("What each module adds", loc="left", fontweight="bold")


if __name__ == "__main__":
    course = careb.validate("public-goods", settings="laboratory", seeds=100).table("course")
    figure = Figure(figsize=(11.5, 3.7), layout="constrained")
    plain, punish, added = figure.subplots(1, 3)
    courses(plain, course[course["design"] == "plain"], "No punishment")
    courses(punish, course[course["design"] == "punish"], "Punishment")
    gains(added)
    plain.set_ylabel("Share of coins put into the fund")
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*punish.get_legend_handles_labels(), loc="outside lower left", ncols=5, frameon=False)
    figure.savefig(HERE / "people.png", dpi=130)
