"""Sources list a data set's samples. Each is a module with `read(settings, context) -> Source`."""
