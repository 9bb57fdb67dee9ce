"""Where source files live, and how they are listed and read."""
