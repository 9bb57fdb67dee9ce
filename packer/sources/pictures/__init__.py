"""From files to pictures in order: their headers, their slices and their partners."""
