import contextlib

import pytest
from consortium import Consortium


@pytest.fixture
def found(tmp_path, nats):
    with contextlib.ExitStack() as stack:
        yield lambda folder="", **settings: stack.enter_context(
            Consortium(tmp_path / folder, **settings)
        )
