"""What a pack is. The build and the reader both take it from here."""
