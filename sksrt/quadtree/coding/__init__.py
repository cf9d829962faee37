"""A lossless code for images of whole numbers."""
