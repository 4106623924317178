site_name: sdax-hamilton
strict: true
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - notebook-to-production.md
  - Running:
      - plans.md
      - lifecycle.md
      - transactions.md
      - streams.md
      - policies.md
      - failures.md
      - endings.md
      - types.md
      - fan-out.md
      - caching.md
      - drill.md
      - command-line.md
  - In a notebook:
      - workspace.md
      - notebook.md
      - inspector.md
      - drawing.md
  - In a service:
      - services.md
      - executors.md
      - observing.md
      - adapters.md
  - Reference:
      - api.md
      - coming-from-hamilton.md
      - comparison.md
      - performance.md
      - fingerprints.md
      - limits.md
      - cache-format.md
      - architecture.md
      - contributing.md
