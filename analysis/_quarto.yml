# How a report looks, under `unobserved render` and under stock `quarto render` alike.
project:
  type: default

lang: en
bibliography: ../reports/theme/references.yml
link-citations: true
toc: true
toc-depth: 2

execute:
  enabled: true
  warning: false

format:
  html:
    embed-resources: true
    html-math-method: mathml
    css: ../reports/theme/report.css
    code-fold: true
    code-overflow: wrap
    code-copy: false
    anchor-sections: false
    format-links: false
