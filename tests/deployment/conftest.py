import contextlib

import pytest
from consortium import Consortium, needs_nats


@pytest.fixture
def found(tmp_path):
    if needs_nats():
        pytest.skip("nats-server is not installed")
    with contextlib.ExitStack() as stack:
        yield lambda folder="", **settings: stack.enter_context(
            Consortium(tmp_path / folder, **settings)
        )
