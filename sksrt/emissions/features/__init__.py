"""What the terminals that describe whole cells are built from."""
