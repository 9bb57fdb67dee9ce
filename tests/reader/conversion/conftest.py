import pytest
from augmenting import written
from converting import PHOTO


@pytest.fixture(scope="session")
def one_photo(tmp_path_factory):
    """A pack of `PHOTO`, with no normalization."""
    return written(tmp_path_factory.mktemp("photo"), [PHOTO])
