"""Private models. Importing this package imports no PyTorch; the modules that need it are imported by name."""
