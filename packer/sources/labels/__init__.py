"""From names and cells to labels and classes."""
