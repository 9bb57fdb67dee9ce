"""Reads tables of any format as rows, and makes samples of those."""
