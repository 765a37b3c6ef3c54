# Runs the tests, and then publishes the book and its case studies. In the repository's settings,
# under Pages, choose "GitHub Actions" as the source.
name: Book

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read
  pages: read

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: make test
      - id: pages
        uses: actions/configure-pages@v5
      # Asked for by name, GAMA is required: a failed download cannot publish a mock in its place.
      - run: make book ARGS="-p catalogue gama --case-studies --site $SITE --repository $REPOSITORY"
        env:
          SITE: ${{ steps.pages.outputs.base_url }}
          REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v4
        with:
          path: _build/html

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v4
