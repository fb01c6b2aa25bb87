"""Where a total epsilon stands. NIST SP 800-226 calls up to 1 conservative; the other two lines are ours."""

from dither._internal.core.accounting.definitions import Approximate

CONSERVATIVE = 1
HIGH = 10  # a guess from even odds may be right more than 99.99% of the time
NAME_ONLY = 20  # one chance in a million may become 99.8%
_NOTABLE_DELTA = 1e-5


def verdict(total: Approximate) -> str:
    if total.delta > 0.01:
        return "With a delta this large, whole records could be published: it promises little or nothing."
    if total.delta > _NOTABLE_DELTA and total.epsilon <= HIGH:
        return f"Epsilon is not high, but this delta allows one record in {1 / total.delta:,.0f} to be published whole."
    if total.epsilon <= CONSERVATIVE:
        return "This is a conservative total."
    if total.epsilon <= HIGH:
        return "This is in the range that most deployments quote. It limits what is learned, but not tightly."
    if total.epsilon <= NAME_ONLY:
        return "This is a high total. It rules out few attacks."
    return "A total this large protects in name only."
