import pytest

from seatrue import read


@pytest.fixture
def read_text(tmp_path):
    """Save a text, and read it with these options."""

    def run(text, saved_as="utf-8", name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return read(tmp_path / name, **options)

    return run
