site_name: evenhand
site_dir: build/docs
strict: true
use_directory_urls: false # So that the site opens from disk.
theme:
  name: readthedocs
nav:
  - Overview: index.md
  - For friends:
      - Film night: film-night.md
      - The web page: page.md
      - Polls: polls.md
  - Making lists:
      - Python: python.md
      - Command line: cli.md
      - Inputs: inputs.md
      - Which rule?: which-rule.md
      - Filters: filters.md
      - Guests: guests.md
      - Playlists: playlists.md
  - Groups that meet again:
      - The ledger: ledger.md
      - Real groups: real-groups.md
      - Influence: influence.md
  - Rules and models:
      - Rules: rules.md
      - Max-min fairness: maxmin.md
      - Models: models.md
      - Custom models: own-model.md
      - Cold start for items: cold-start.md
      - Live data: live-data.md
  - In production:
      - The HTTP service: service.md
      - Rooms: rooms.md
      - Feedback: feedback.md
      - Deployment: deployment.md
      - Batch: batch.md
      - Spark: spark.md
  - Evaluation:
      - Offline evaluation: evaluation.md
      - On real groups: group-evaluation.md
      - Reproducing the papers: reproduce.md
  - Measurements:
      - Better than GFAR: defaults.md
      - One item for all: consensus.md
      - Performance: performance.md
  - API reference: api.md
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: google
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
