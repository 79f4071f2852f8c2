"""The files of careb.studies can be read from the bottom up."""

import subprocess
import sys
from graphlib import TopologicalSorter

import grimp

from tests.conftest import ROOT


def test_no_import_circle_even_in_functions_or_for_types():
    graph = grimp.build_graph("careb", exclude_type_checking_imports=False, cache_dir=None)
    files = graph.find_descendants("careb.studies")
    imports = {file: graph.find_modules_directly_imported_by(file) for file in files}
    assert not any("careb" in imported for imported in imports.values())  # The package's names would hide a circle.
    TopologicalSorter(imports).prepare()


def test_reading_a_study_loads_no_langgraph():
    code = "import sys, careb; careb.Results(sys.argv[1])._repr_html_(); assert 'langgraph' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, ROOT / "tests" / "data" / "format-1" / "audit"], check=True)
