"""The options that every kind of release has."""

from dataclasses import dataclass

from dither._internal.spec import Amount, During, Loss, ProjectSpec


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What the user offers to spend."""

    epsilon: Amount | None = None
    rho: Amount | None = None
    delta: Amount | None = None

    def offered(self, spec: ProjectSpec) -> Loss:
        return spec.budget.loss.portion(self.epsilon, self.rho, self.delta)


@dataclass(frozen=True, kw_only=True)
class Options(Cost):
    """Each kind adds its own fields, which are the arguments of its method of `Project`, and a method `plan`."""

    during: During = None
