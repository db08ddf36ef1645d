site_name: orsa-gym
site_description: Object slots for Gymnasium environments, and agents that learn from them
use_directory_urls: false # so that the site also opens from a folder
theme:
  name: readthedocs
  highlightjs: false
hooks: [.ci/mkdocs_hooks.py]
watch: [orsa_gym, README.md, CHANGELOG.md, CONTRIBUTING.md]

nav:
  - Home: README.md
  - Using it:
      - Environments: docs/environments.md
      - Slots: docs/slots.md
      - Agents: docs/agents.md
      - Benchmark: docs/benchmark.md
      - Pretraining: docs/pretraining.md
      - Evaluation: docs/evaluation.md
      - Export to ONNX: docs/export.md
  - Your own:
      - Environment and data: docs/your-own.md
      - Other simulators: docs/simulators.md
      - Slots in any world: docs/any.md
      - Datasets: docs/datasets.md
      - Random worlds: docs/worlds.md
      - Model: docs/models.md
  - Models and figures:
      - Papers: docs/papers.md
      - The default model is a tracker: docs/tracker.md
      - The paper's network on a CPU: docs/small.md
      - orsa-t-geo-room-v1: assets/models/orsa-t-geo-room-v1/README.md
      - orsa-t-small-room-v1: assets/models/orsa-t-small-room-v1/README.md
      - orsa-t-any-v1: assets/models/orsa-t-any-v1/README.md
      - lorm-small-room-v1: assets/models/lorm-small-room-v1/README.md
      - Results: docs/results.md
      - Performance: docs/performance.md
  - Reference:
      - API: docs/api.md
      - Formats and limits: docs/formats.md
      - Architecture: docs/architecture.md
      - Contributing: CONTRIBUTING.md
      - Changelog: CHANGELOG.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false } # some are under **options
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
