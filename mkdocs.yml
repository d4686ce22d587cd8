site_name: sap-assets
site_description: Keep SAP data searchable.
site_dir: build/site
# The pages can then be read from a folder. Only the search box needs a server.
use_directory_urls: false
strict: true

theme:
  name: mkdocs
  # It would be loaded from another host.
  highlightjs: false
  navigation_depth: 3

extra_css:
  - site.css

hooks:
  - manual/mkdocs_hooks.py

markdown_extensions:
  - sane_lists

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Glossary: glossary.md
      - What has been tested: tested.md
      - Coming from sap-knowledge-pipeline: migrating.md
  - Connect:
      - Datasets and recipes: configuration.md
      - OData: odata.md
      - HANA: hana.md
      - Signing in to SAP: sign-in.md
  - Use:
      - Search: search.md
      - Exact answers: asking.md
      - The search page: search-page.md
      - Assistants: assistants.md
      - The HTTP API: http-api.md
      - Agent and approvals: rap.md
      - The approval inbox: approvals.md
      - Your own pipelines: integrating.md
  - Tune:
      - Evaluating search: evaluating.md
      - Ranking: ranking.md
      - Models and Qdrant: models.md
  - Protect:
      - Scopes: scopes.md
      - Access: access.md
      - The scope drill: scope-drill.md
      - The access log: access-log.md
      - Data protection: data-protection.md
      - Erasure: erasure.md
      - Auditing the agent: rap-audit.md
  - Operate:
      - Operations: operations.md
      - Runbook: runbook.md
      - The server: serve.md
      - Deploying: deploy.md
      - Backup and restore: backup.md
      - Scaling out: scaling.md
      - Performance: performance.md
  - Reference:
      - Settings: reference/settings.md
      - Commands: reference/commands.md
      - Python API: reference/python.md
      - HTTP API and MCP tools: reference/http-api.md
  - Project:
      - Examples: repository/examples/README.md
      - Changelog: repository/CHANGELOG.md
      - Architecture: architecture.md
      - Stand-ins: standins.md
      - Contributing: repository/CONTRIBUTING.md
