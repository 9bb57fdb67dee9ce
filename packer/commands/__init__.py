"""The work of each command but `build`, and the text that they print."""
