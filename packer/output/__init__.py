"""A pack's folder and files while they are written."""
