"""Settings for `make docs`. The site's root is the repository, so that links to the README and examples work."""

project = "Dither"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
root_doc = "docs/index"
include_patterns = ["*.md", "docs/*.md"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
suppress_warnings = [
    "misc.highlighting_failure",
    "ref.ref",
]  # scikit-learn's docstrings link to its own manual
