import pytest


@pytest.fixture(autouse=True)
def _needs_micropython(request, program):
    if request.node.get_closest_marker("micropython"):
        program("micropython")
