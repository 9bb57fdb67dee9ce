"""Each field's settings, and where shards end."""
