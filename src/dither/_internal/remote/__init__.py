"""The service's messages, and the Python client that speaks them."""

from dither._internal.remote.client import RemotePlan, RemoteProject, connect

__all__ = ["RemotePlan", "RemoteProject", "connect"]
