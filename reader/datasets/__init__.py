"""Datasets: which rows of which pack an index stands for."""
