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
      - halolib.publishing.site
    html_static_path: [book/_static]
    html_css_files: [book.css, outputs.css]
    html_context: {default_mode: auto}
    html_show_copyright: false
    html_theme_options:
      logo: {text: Weighing Dark Matter Haloes, alt_text: ""}
      navbar_persistent: []  # without this the contents button is dead on a phone
      search_bar_text: Search this book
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
