site_name: nearbayes
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from elsewhere
use_directory_urls: false  # so that the built site opens from a folder
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn

# A page that is not listed here is added to the guides.
nav:
  - index.md
  - Start:
      - installing.md
      - tutorial-texts.md
      - tutorial-tables.md
      - tutorial-decisions.md
      - from-scikit-learn.md
  - Guides:
      - command-line.md
      - python.md
      - files.md
      - columns.md
      - time.md
      - tags.md
      - labelling.md
      - unlabelled-rows.md
      - decisions.md
      - explanations.md
      - corrections.md
      - diagnosis.md
      - serving.md
      - drift.md
      - encoders.md
      - clusters.md
  - How it works:
      - default-model.md
      - text-views.md
      - table-views.md
      - neighbours.md
      - search.md
      - naive-bayes.md
      - calibration.md
      - text-features.md
  - Reference:
      - reference.md
      - glossary.md
      - model-file.md
      - benchmarks.md
  - Contributing:
      - architecture.md
      - add-a-view.md

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
