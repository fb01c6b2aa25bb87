"""The service's messages, and the Python client that speaks them."""
