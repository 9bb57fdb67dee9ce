"""Lists files, and finds them by patterns and by the names that people write."""
