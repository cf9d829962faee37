"""Textures: a few leaf models that all blocks share, and regions of any shape that have them."""
