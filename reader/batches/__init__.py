"""Reading the fields of one batch, and the memory that it is written to."""
