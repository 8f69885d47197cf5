import signal

import gesso
import pytest

from tests.cli.conftest import (  # noqa: F401
    engine_of,
    expected,
    file_of,
    folder_of,
    in_own_folder,
    model_of,
    private_environment,
    quick,
    quick_of,
    toy,
)
from tests.cuda.conftest import card  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def heeding_ctrl_c():
    """A shell starts a background job with it ignored, and so would the tests start their programs."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def pipe(quick):  # noqa: F811
    with gesso.Pipeline(quick) as opened:
        yield opened
