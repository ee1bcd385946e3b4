site_name: jaxsparse
theme: readthedocs
exclude_docs: examples/__pycache__/
nav:
  - Which model: index.md
  - Linear models: linear.md
  - Networks: networks.md
  - Counts, amounts and survival: outcomes.md
  - Showing a model: summary.md
  - Untidy data: untidy-data.md
  - Accuracy on real tables: accuracy.md
  - Pruning with optax: optax.md
  - Your own model, loss or solver: own-models.md
  - Gradients through a fit: gradients.md
  - System identification: identification.md
  - Sweeps: sweeps.md
  - Plots: plots.md
  - Command line: command-line.md
  - Tables: tables.md
  - Files and export: files.md
  - Integer C: integers.md
  - Compilation: compilation.md
  - Limits: limits.md
  - Performance: performance.md
  - The papers reproduced: reproduction.md
  - Architecture: architecture.md
  - API reference: api.md
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 3
            # The static reader cannot see the fields of a @pytree class as its parameters.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
validation:
  anchors: warn
