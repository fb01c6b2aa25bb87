"""Turns SQL into a plan."""

from dither._internal.query.plan import QueryPlan, plan_for_margin, plan_query
from dither._internal.query.profiles import Profile
from dither._internal.query.profiling import ProfilePlan, plan_profile

__all__ = ["Profile", "ProfilePlan", "QueryPlan", "plan_for_margin", "plan_profile", "plan_query"]
