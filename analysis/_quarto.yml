# How a report looks, under `unobserved render` and under stock `quarto render` alike.
project:
  type: default

lang: en
bibliography: ../reports/theme/references.yml
link-citations: true
toc: true
toc-depth: 2
toc-title: Contents

execute:
  enabled: true
  warning: false

format:
  html:
    minimal: true  # no Bootstrap and no scripts: half the time to render, and a megabyte less
    embed-resources: true
    html-math-method: mathml
    css: ../reports/theme/report.css
    include-after-body: ../reports/theme/narrow.html
    code-fold: true
    code-overflow: wrap
    code-copy: false
    format-links: false
