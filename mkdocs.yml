site_name: secfedner
# Plain file names let the built manual open from a disk, with no server.
use_directory_urls: false
hooks: [docs/_site.py]
watch: [README.md, SECURITY.md, CONTRIBUTING.md, CHANGELOG.md, secfedner]

theme:
  name: material
  # The manual loads nothing from another host.
  font: false
  features: [navigation.sections, navigation.footer]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra_javascript: [docs/search.js]
extra:
  generator: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search:
      separator: '[\s\-,:;!=\[\]()"`/]+|\.(?!\d)'
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            docstring_section_style: list
            members_order: source
            heading_level: 3
            filters: ["!^_", "!^model_"]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - Home: README.md
  - Start here:
      - docs/install.md
      - docs/tutorial.md
      - docs/starter.md
      - docs/concepts.md
      - docs/how-to/troubleshoot.md
  - Train:
      - docs/annotating.md
      - docs/data.md
      - docs/usage.md
      - docs/stand-ins.md
      - docs/comparing.md
      - docs/how-to/improve-f1.md
      - docs/encoder.md
      - docs/distilling.md
      - docs/deployment.md
      - docs/operating.md
      - docs/network.md
      - docs/containers.md
  - Use the model:
      - docs/tagging.md
      - docs/redacting.md
      - docs/files.md
      - docs/profiles.md
      - docs/python.md
      - docs/service.md
      - docs/integrations.md
      - docs/spark.md
  - Privacy:
      - docs/privacy.md
      - docs/how-to/brief-a-dpo.md
      - docs/audit.md
      - docs/model-card.md
      - SECURITY.md
  - Reference:
      - docs/reference/cli.md
      - docs/reference/python.md
      - docs/settings.md
      - docs/formats.md
      - docs/protocol.md
      - docs/vocab.md
      - docs/results.md
      - docs/paper.md
      - CHANGELOG.md
  - Develop:
      - docs/architecture.md
      - CONTRIBUTING.md
