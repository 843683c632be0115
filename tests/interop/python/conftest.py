import pytest

pytest.register_assert_rewrite("scene")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scene(tmp_path):
    from scene import Scene

    scene = Scene(tmp_path)
    yield scene
    # pytest shows this only for a test that failed.
    print(scene.stderr.read_text(errors="replace"))
