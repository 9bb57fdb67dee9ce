"""Placing a picture and its annotations at build time."""
