"""Import this before torchvision, timm or albumentations."""

import os
import sys
from types import ModuleType

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
# Beside a CPU build of torch, PyPI's torchvision fails in this module, which no transform needs.
sys.modules.setdefault("torchvision._meta_registrations", ModuleType("_meta_registrations"))
