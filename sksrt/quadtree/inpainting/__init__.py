"""Unknown pixels filled in from the known ones on every side."""
