import pytest

from careb.logs.reading import read_log
from tests.logs.sample import save


@pytest.fixture(scope="session")
def clean(tmp_path_factory):
    return read_log(save(folder=tmp_path_factory.mktemp("clean")))
