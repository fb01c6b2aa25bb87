"""One folder for each kind of release. In each, only `trusted` sees private values."""
