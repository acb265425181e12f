import signal

import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would every process that the tests start.
    signal.signal(signal.SIGINT, signal.default_int_handler)
