from sksrt import __version__

project, release = "sksrt", __version__
extensions = [
    "sphinx.ext.autodoc",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build"]
html_theme = "pydata_sphinx_theme"
html_show_copyright = False
html_theme_options = {"header_links_before_dropdown": 8}

autodoc_typehints = "none"
autodoc_default_options = {"members": True}
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "download_all_examples": False,
    "write_computation_times": False,
}
