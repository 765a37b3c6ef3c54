# Settings for Jupyter Book, which `halolib build` calls once papermill has executed the notebooks.
title: Weighing Dark Matter Haloes
author: the halolib developers
logo: book/_static/logo.svg
only_build_toc_files: true

execute:
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, dollarmath]

html:
  favicon: book/_static/logo.svg

latex:
  use_jupyterbook_latex: false

sphinx:
  config:
    # Jupyter Book's usual list, less the extensions that load scripts for online services.
    extensions:
      - myst_nb
      - jupyter_book
      - sphinx_book_theme
      - sphinx_copybutton
      - sphinx_design
      - sphinx_external_toc
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx.ext.viewcode
      - sphinxcontrib.bibtex
      - halolib.publishing.extension
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: none
    default_role: literal
    napoleon_google_docstring: false
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    nitpick_ignore_regex: [["py:.*", ".*"]]  # a docstring's types are not all in this book
    toc_object_entries: false  # they would be copied into the contents of every page
    html_sidebars: {"_modules/**": []}
    html_copy_source: false
    html_js_files: [clipped.js, search.js]
    html_show_search_summary: false  # they hold folded code, and cannot be fetched from a folder
    html_use_index: false
    html_domain_indices: false
    html_static_path: [book/_static]
    html_css_files: [book.css, outputs.css]
    html_context: {default_mode: auto}
    html_show_copyright: false
    html_theme_options:
      logo: {text: Weighing Dark Matter Haloes, alt_text: ""}
      navbar_persistent: []  # without this the contents button is dead on a phone
      search_bar_text: Search this book
      use_download_button: false
      use_fullscreen_button: false
    language: en_GB
    mathjax_path: mathjax.js
    mathjax3_config:
      options: {enableMenu: false}  # its entries load further scripts
    myst_dmath_double_inline: true
    myst_heading_anchors: 3
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_merge_streams: true
    smartquotes_action: D  # dashes only: an example with curly quotes fails when it is pasted
