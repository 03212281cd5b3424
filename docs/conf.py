"""The manual's settings. Build it with `sphinx-build docs site`."""

from importlib.metadata import version as installed

project = "toolkit"
release = installed("skill-toolkit")
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_click",
]
default_role = "literal"
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    "member-order": "bysource",
    # scikit-learn's own, whose docstrings link into its manual
    "exclude-members": "get_metadata_routing, set_fit_request, set_predict_request, "
    "set_score_request",
}
numpydoc_show_class_members = False
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = False
