import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def harness(tmp_path):
    from harness import Harness

    harness = Harness(tmp_path)
    yield harness
    # pytest shows this only for a test that failed.
    print(harness.stderr.read_text(errors="replace"))
