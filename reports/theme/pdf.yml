# Quarto's Typst options, for `unobserved render --pdf`.
echo: false
toc: false
papersize: a4
fontsize: 10pt
citeproc: true
margin: {x: 2cm, y: 2.2cm}
include-in-header: report.typ
