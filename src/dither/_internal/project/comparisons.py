"""`Project.compare`, whose plan may use the profiles that were bought before."""

from functools import partial

from dither._internal.kinds.compare.request import CompareOptions
from dither._internal.project.bound_plan import Plan
from dither._internal.project.planners import method_of
from dither._internal.project.profiles import Profiles
from dither._internal.project.workspace import Workspace


def _bind(project: Workspace, options: CompareOptions) -> Plan:
    gates = partial(project._gate, options.during)
    gate = gates()
    profiles = Profiles(gate)
    return Plan(options.plan(gate.warehouse, profiles), gate.warehouse.spec, gates, profiles)


compare = method_of(CompareOptions, _bind)
