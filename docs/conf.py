"""Sphinx's settings. The site builds offline, so it links to no other project's."""

import skrobust

project = "skrobust"
release = skrobust.__version__
copyright = "The skrobust developers"

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
html_theme = "furo"
smartquotes = False  # Quoted values in docstrings are code.
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"
autodoc_default_options = {
    "members": True,
    # scikit-learn's own methods link into its manual.
    "inherited-members": "BaseEstimator,ClassifierMixin,Module,RegressorMixin,"
    "TransformerMixin,_MetadataRequester,_SetOutputMixin",
    "exclude-members": "extra_repr,set_fit_request,set_partial_fit_request,"
    "set_score_request",
}
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
