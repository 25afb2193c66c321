site_name: mien
theme:
  name: readthedocs
  highlightjs: false # it would load from the network
use_directory_urls: false # so that site/index.html works without a server
exclude_docs: "*.py"
hooks: [docs/list_names.py]
markdown_extensions: [tables]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: { returns_multiple_items: false }
