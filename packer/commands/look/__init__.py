"""Ways to look at a finished pack. They never import torch."""
