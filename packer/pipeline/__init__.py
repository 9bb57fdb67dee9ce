"""One build, from its source to the published manifest."""
