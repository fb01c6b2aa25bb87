"""Running counts and sums, released after every batch under one charge."""

from dither._internal.stream.accuracy import running_error
from dither._internal.stream.design import Design
from dither._internal.stream.plan import StreamPlan, plan_stream, stream_name
from dither._internal.stream.request import design_stream

__all__ = ["Design", "StreamPlan", "design_stream", "plan_stream", "running_error", "stream_name"]
