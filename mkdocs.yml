site_name: graphflow
site_description: Graph neural networks as differential equations, on JAX.
exclude_docs: |
  *.py
  __pycache__/

nav:
  - Start: index.md
  - Guides:
      - Your own graph: own-graph.md
      - Write a field: write-a-field.md
      - Train: training.md
      - Sweep: sweeps.md
      - Choose a solver: solvers.md
      - Plot: plots.md
      - Command line: cli.md
  - Equations and conventions:
      - Graphs and operators: graphs.md
      - Datasets: data.md
      - Fields: fields.md
      - Architectures: architectures.md
      - Metrics: metrics.md
      - Theory of collapse: theory.md
      - Curvature: curvature.md
      - Rewiring: rewiring.md
      - Over-squashing: squashing.md
  - Results:
      - Accuracy: accuracy.md
      - Neural collapse: collapse.md
      - Speed: benchmarks.md
  - API reference: [] # docs/reference.py fills this in.
  - Contributing:
      - Architecture: contributing.md

validation:
  omitted_files: warn
  anchors: warn

theme:
  name: readthedocs
  navigation_depth: 2

markdown_extensions:
  - toc:
      permalink: true

hooks: [docs/reference.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/reference.py:FenceExamples]
            # Related arguments share a description, as in "rtol, atol:".
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            members_order: source
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
