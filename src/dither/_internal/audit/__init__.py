"""Testing privacy claims. An audit can show that a claim is false, and never that it is true.

Import the module that you need: the statistical ones load SciPy, and the replay does not.
"""

STEWARD_ONLY = (
    "Steward only: this audit used a copy of the raw data, and is not private. No budget was spent."
)
