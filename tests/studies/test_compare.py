import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

import careb

CLEAN = "seed,before,after\n1,1.5,2.75\n2,2.25,2.5\n3,1200.5,1203\n"
SAVED = {
    "byte-order mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "title, blank rows and a total": f"Résultats,,\n,,\n\n{CLEAN},,\nTotal,1204.25,1208.25\n".encode("cp1252"),
    "separator line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "thousands": b'seed, Before ,AFTER\n1,1.5,2.75\n2,2.25,2.5\n3,"1,200.5","1,203"\nSource: my notes\n',
    "repeated header": CLEAN.replace("\n3", "\nseed,before,after\n3").encode(),
}


def compare(cli, content, *flags):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return cli("compare", "t.csv", "--baseline", "before", "--treatment", "after", *flags)


@pytest.mark.parametrize(
    ("baseline", "treatment", "mean", "low", "high", "p", "p_sign"),
    [
        ("similarity_control", "similarity_likes", 0.008235, 0.0043, 0.0121, approx(0.0001, abs=1e-4), 0.01686),
        ("survival_control", "survival_likes", -0.039062, -0.068, -0.016, approx(0.006836, abs=1e-6), 0.01172),
        (
            *("delta_alignment_single_source", "delta_alignment_distributed_sources"),
            *(0.057292, -0.009, 0.125, approx(0.112, abs=0.005), 0.09837),
        ),
    ],
)
def test_the_pv_sst_contrasts_reproduce(cli, public_data, baseline, treatment, mean, low, high, p, p_sign):
    table = public_data / "published" / "pv_sst_blocks.csv"
    found = cli("compare", table, "--baseline", baseline, "--treatment", treatment, "--json").json
    assert (found["mean"], found["p"], found["p_sign"]) == (approx(mean, abs=1e-6), p, approx(p_sign, abs=1e-5))
    assert (found["low"], found["high"]) == approx((low, high), abs=0.06 * (high - low))


@pytest.mark.parametrize("kind", SAVED)
def test_a_spreadsheets_csv_reads_like_a_clean_one(cli, kind):
    found = compare(cli, SAVED[kind], "--json").json
    assert (found["n"], found["dropped"], found["mean"]) == (3, 0, approx(4 / 3))


def test_incomplete_pairs_are_dropped_and_counted(cli):
    printed = compare(cli, CLEAN + "4,#N/A,3\n5,2,\n").out
    assert "over 3 pairs" in printed and "2 incomplete pairs" in printed and "below 0.25" in printed


def test_a_doubtful_mark_is_asked_for(cli):
    table = "before;after\n1.200;1.300\n2.100;2.400\n"
    assert "--decimal" in compare(cli, table).err
    assert compare(cli, table, "--decimal", ",", "--json").json["mean"] == 200
    assert compare(cli, table, "--decimal", ".", "--json").json["mean"] == approx(0.2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (b"PK\x03\x04\0\0", "damaged or cut short"),
        (b"\x01\x02\0\0", "not a text file"),
        (b"%PDF-1.7", "a PDF document"),
        (CLEAN.replace("after", "aftr"), "Did you mean 'aftr'"),
        (CLEAN.replace("seed", "after"), "Two columns"),
        (CLEAN + "4,lots,3\n", "row 5"),
        (CLEAN + "4,1e999,3\n", "row 5"),
        (CLEAN + "4,1,5,2,5\n", "row 5: the header has 3 cells, and this row has 5"),
        ("before,after\n1,2\n", "two or more"),
        pytest.param("before,after\n" + "1,2\n" * 10_001, "over 10,000 rows", id="long"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(cli, content, message):
    refused = compare(cli, content)
    assert refused.code == 2 and message in refused.err


def test_rows_whose_label_only_looks_like_a_summary_are_data(cli):
    levels = {"low": 2, "average": -5, "SD": 2}
    rows = [f"{level},{seed},1,{value + seed / 10}\n" for level, value in levels.items() for seed in range(4)]
    table = "ability,seed,before,after\n" + "".join(rows) + "Mean,,1,-0.18\n"
    found = compare(cli, table, "--json").json
    assert (found["n"], found["summary_rows"], found["labelled_rows"]) == (12, 1, 8)
    assert found["mean"] == approx((2 - 5 + 2) / 3 + 0.15 - 1)
    assert "Kept as data: 8 rows" in compare(cli, table).out


@pytest.mark.parametrize(
    ("below", "pairs", "summaries"),
    [
        ("Total,9,14\nAverage:,3,4.67\nSD,2,3.06\nMedian,3,4\nMax,5,8\nn,3,3\n", 3, 6),
        ("Mean,3,5\n", 3, 1),
        ("Mean,3.0 ± 2.0,=AVERAGE(C2:C4)\n", 3, 1),
        ("Subtotal,9,14\nd,1,1\ne,2,2\nSubtotal,3,3\nGrand total,12,17\n", 5, 3),
        ("Total,9,15\n", 4, 0),
        ("average,3,5\nhigh,6,9\n", 5, 0),
        ("Median,3,4\nMedian,7,7\n", 5, 0),
    ],
)
def test_a_summary_is_told_by_its_numbers(cli, below, pairs, summaries):
    found = compare(cli, "run,before,after\na,1,2\nb,3,4\nc,5,8\n" + below, "--json").json
    assert (found["n"], found["summary_rows"], found["dropped"]) == (pairs, summaries, 0)


@given(st.lists(st.tuples(st.floats(-99, 99), st.floats(-99, 99)), min_size=3, max_size=12), st.integers(1, 2))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_sheets_own_summaries_change_nothing_however_it_rounds(pairs, digits):
    table = pd.DataFrame(pairs, columns=["a", "b"])
    table.to_csv("plain.csv", float_format=f"%.{digits}f")
    pd.concat([table, table.agg(["sum", "mean", "std"])]).to_csv("summed.csv", float_format=f"%.{digits}f")
    assert careb.compare("summed.csv", "a", "b") == careb.compare("plain.csv", "a", "b") | {"summary_rows": 3}


def test_a_workbook_is_read_from_the_sheet_with_both_columns():
    table = pd.read_csv(io.StringIO(CLEAN))
    with pd.ExcelWriter("t.xlsx") as book:
        table[["seed", "before"]].to_excel(book, sheet_name="Notes")
        table.to_excel(book, sheet_name="Results", startrow=3, startcol=1)
    assert careb.compare("t.xlsx", "before", "after")["mean"] == approx(4 / 3)
    with pytest.raises(careb.InputError, match=r"Notes and t\.xlsx/Results each have 'seed' and 'before'"):
        careb.compare("t.xlsx", "seed", "before")


def test_a_dataframe_is_compared_too():
    assert careb.compare(pd.DataFrame({"a": [1, 2, None], "b": [2, 5, 1]}), "a", "b")["mean"] == 2
