"""Training examples, and the clipped sum of their gradients."""
