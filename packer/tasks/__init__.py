"""The work on one shard: its pixels, and its table."""
