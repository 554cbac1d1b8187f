# The site: a front page and the manual, around the reports that `make reports` has run.
# analysis/_quarto.yml says how a report itself looks.
project:
  type: website
  output-dir: reports/_site
  render:
    - reports/*.md
    - docs/*.md
    - data/README.md
    - CHANGELOG.md

website:
  title: unobserved
  search: false
  navbar:
    logo-href: /reports/index.md
    left:
      - text: Reports
        href: reports/index.md
      - text: Manual
        menu:
          - docs/choosing.md
          - docs/your-data.md
          - docs/running.md
          - docs/notebooks.md
          - docs/sweeps.md
          - docs/api.md
          - docs/from-r-and-matlab.md
          - docs/performance.md
          - docs/architecture.md
      - text: Methods
        menu:
          - docs/fusion.md
          - docs/ml.md
          - docs/imputation.md
          - docs/bayes.md
          - docs/compositions.md
      - text: Data
        href: data/README.md
      - text: Changes
        href: CHANGELOG.md

lang: en
filters: [reports/link-reports.lua]

format:
  html:
    embed-resources: true  # browsers refuse Quarto's script modules from a file:// address
    html-math-method: mathml
    css: reports/site.css
    include-after-body: reports/theme/narrow.html
    code-overflow: wrap
    toc: true
    anchor-sections: false
