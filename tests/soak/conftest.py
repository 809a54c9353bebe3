import pytest
import support
from soaking import FULL, Failing, built


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    return built(tmp_path_factory.getbasetemp(), "job")


@pytest.fixture(params=["allocation", "write"])
def failing(request, tmp_path_factory):
    library = built(tmp_path_factory.getbasetemp(), "failing.so")
    return Failing(library, request.param, tmp_path_factory.mktemp("failing") / "plan")


@pytest.fixture(autouse=True)
def _patience():
    if FULL:  # it runs under nice
        support.TIMEOUT = 1800
