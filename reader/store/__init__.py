"""A pack's files, mapped from a folder or a URL. Nothing here needs torch or Numba."""
