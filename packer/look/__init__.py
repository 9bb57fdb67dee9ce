"""Ways to look at a finished pack. They read it through `reader.Pack` and never import torch."""
