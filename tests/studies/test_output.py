import re
from pathlib import Path

import pandas as pd
from pytest import approx

from careb import Study
from tests.studies.conftest import go

AWKWARD = r"=50% & $x_1$ <b>|{\\"


def test_tables_and_figure_agree_and_names_stay_text(cli, dice):
    results = go(Study(dice, arms={AWKWARD: {"a": -1}, "longer": {"rounds": 5}}, metrics="eyes", seeds=3))
    assert cli("export", "s", "--out", "paper").code == 0
    assert Path("paper/forest.png").read_bytes()[1:4] == b"PNG" and Path("paper/forest.pdf").read_bytes()[:4] == b"%PDF"
    assert Path("paper/tables.tex").read_bytes() == Path("s/tables/tables.tex").read_bytes()

    rows, saved = results.contrasts(), pd.read_csv("paper/contrasts.csv")
    assert saved["high"].tolist() == approx(rows["high"].tolist()) and saved["arm"][0] == f"'{AWKWARD}"
    [panel] = results.plot().axes
    drawn = [segment[:, 0].tolist() for lines in panel.collections for segment in lines.get_segments()]
    assert drawn == rows[["low", "high"]].values.tolist() and rows["low"][1] < rows["high"][1]
    assert AWKWARD in cli("show", "s").out and "<b>" not in results._repr_html_()

    markdown = [line for line in Path("paper/tables.md").read_text().splitlines() if line.startswith("|")]
    assert [re.sub(r"\\.", "", line).count("|") for line in markdown] == [10] * 4

    latex = re.sub(r"\\[&%$#_{}]|^%.*|%$", "", Path("paper/tables.tex").read_text(), flags=re.MULTILINE)
    assert [line.count("&") for line in latex.splitlines() if line.endswith(r"\\")] == [8] * 3
    assert latex.count("{") == latex.count("}") and latex.count("$") % 2 == 0 and not set("%#_") & set(latex)
    assert re.findall(r"\\begin(\{\w+\})", latex) == re.findall(r"\\end(\{\w+\})", latex)[::-1]
