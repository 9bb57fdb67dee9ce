import pytest
import torch


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On a busy machine, torch's threads make its back end's many small operations slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
