"""DP-SGD in PyTorch, for a user's network and for the neural methods of images."""
