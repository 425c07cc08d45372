site_name: foretaste
site_dir: build/site
use_directory_urls: false  # so that the site opens from a directory
strict: true
theme:
  name: material
  font: false
  palette: { primary: deep orange }
  features: [navigation.sections, content.code.copy]
markdown_extensions: [pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            force_inspection: true  # the estimators share one docstring, joined at import
            inherited_members: true
            filters: ["!^_", "!^(get|set)_.*(request|routing)$"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            docstring_options: { warnings: false }
nav:
  - index.md
  - quickstart.md
  - Guides:
      - tables.md
      - fitting.md
      - validation.md
      - explaining.md
      - report.md
      - deployment.md
      - warm-start.md
      - optuna.md
      - subsets.md
      - tools.md
      - scale.md
  - Reference: [api.md, cli.md, files.md, architecture.md]
  - Measurements: [benchmarks.md, warm-start-measurements.md, subset-measurements.md]
