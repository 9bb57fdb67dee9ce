import sys
from types import ModuleType

import pytest
import torch

# PyPI's torchvision cannot load its compiled operators beside a CPU build of torch, and then fails
# in this module, which describes them to torch.compile. Its transforms use neither.
sys.modules.setdefault("torchvision._meta_registrations", ModuleType("_meta_registrations"))


@pytest.fixture(autouse=True)
def one_torch_thread():
    """On a busy machine, torch's threads make its back end's many small operations slow."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
