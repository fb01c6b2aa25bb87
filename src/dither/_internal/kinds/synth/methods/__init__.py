"""The synthesis methods. Each selects, measures and rebuilds through a `Task`, and returns a sampler."""

from collections.abc import Callable

from dither._internal.kinds.synth.methods import aim, copula, merf, mst, mwem, privbayes, privsyn, projection
from dither._internal.kinds.synth.samplers import Sampler
from dither._internal.kinds.synth.task import Task

METHODS: dict[str, Callable[[Task], Sampler]] = {
    "aim": aim.learn,
    "mst": mst.learn,
    "privbayes": privbayes.learn,
    "privsyn": privsyn.learn,
    "copula": copula.learn,
    "projection": projection.learn,
    "mwem": mwem.learn,
    "merf": merf.learn,
}
SELECTING = ("aim", "mst", "privbayes", "mwem")  # those that use the exponential mechanism
