site_name: sdax-hamilton
# dev.py copies the pages here in the repository's own layout, so a relative link works in both.
docs_dir: build/manual
validation:
  anchors: warn
theme:
  font: false
  features: [content.code.copy, navigation.sections]
extra_css: [docs/site.css]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      markdown_cell_processor: mkdocs
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            inherited_members: [visualize]
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            filters: ["!^_"]
nav:
  - Home: README.md
  - docs/index.md
  - Guides:
      - docs/workspace.md
      - docs/transactions.md
      - docs/many-items.md
      - docs/testing.md
      - docs/command-line.md
      - docs/services.md
      - docs/executors.md
      - docs/coming-from-hamilton.md
      - docs/notebook-to-production.md
  - Notebooks:
      - Overview: notebooks/README.md
      - notebooks/01_tour.ipynb
      - notebooks/02_cleanup.ipynb
      - notebooks/03_inspector.ipynb
      - notebooks/04_fan_out.ipynb
      - notebooks/05_to_production.ipynb
      - notebooks/06_never_pay_twice.ipynb
  - Reference:
      - docs/runs.md
      - docs/lifecycle.md
      - docs/connections.md
      - docs/policies.md
      - docs/executor-rules.md
      - docs/caching.md
      - docs/notebook.md
      - docs/explorer.md
      - docs/observing.md
      - docs/hamilton-differences.md
      - docs/limits.md
      - docs/api.md
  - The project:
      - docs/comparison.md
      - docs/performance.md
      - CHANGELOG.md
      - docs/contributing.md
      - docs/architecture.md
      - docs/cache-format.md
