"""Vectors of several images at once, and matrix products over them, for use in kernels."""
