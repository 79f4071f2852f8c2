import pytest

from tests.coding.planted import market_study
from tests.text.conftest import cache, embedded  # noqa: F401


@pytest.fixture(scope="package")
def study(tmp_path_factory):
    return market_study(tmp_path_factory.mktemp("coding") / "study")
