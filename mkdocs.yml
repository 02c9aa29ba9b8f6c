site_name: troupeflow
strict: true
use_directory_urls: false

theme:
  name: material
  font: false # The default fonts come from another host.
  features: [content.code.copy, navigation.sections, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            show_overloads: false
            filters:
              - "!^_"
              - "!^Run$" # api.md shows it apart, with what it inherits.
              # Only the engine calls these.
              - "!^(accept|add_sources|advice|child|codec|create|fault|id_of|instructions_for|is_upstream|is_wide)$"
              - "!^(joins|lineage|opening|outline|record|setup|side_by_side|trace|way_out|wiring|with_progress)$"

nav:
  - Home: index.md
  - Get started:
      - tutorial.md
      - tutorial.zh.md
      - research.md
      - choosing.md
      - coming-from.md
  - Build a workflow:
      - workflows.md
      - planning.md
      - shapes.md
      - role-play.md
      - reasoning.md
  - Add models and tools:
      - models.md
      - agent-tools.md
      - tools.md
      - langgraph.md
  - Debug and improve a workflow:
      - edit-and-rerun.md
      - stepping.md
      - notebook.md
      - testing.md
      - evaluation.md
  - Run in production:
      - runs.md
      - stores.md
      - command-line.md
      - serving.md
      - workers.md
  - Look something up:
      - api.md
      - upgrading.md
      - benchmarks.md
      - architecture.md
