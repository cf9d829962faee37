"""What `init` and `emission` leave open, resolved by the evidence of held-out training images."""
