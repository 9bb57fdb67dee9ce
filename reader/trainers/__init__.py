"""Feeds the trainers of other libraries, without importing any that the program has not."""
