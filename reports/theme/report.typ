#show table: set text(size: 8pt, hyphenate: false)
#show table: set par(justify: false)
#show table.cell.where(y: 0): strong
#set table(inset: 4pt, stroke: (x, y) => (bottom: if y == 0 { 0.6pt } else { 0.3pt + luma(210) }))
#show figure.where(kind: "quarto-float-tbl"): set block(breakable: true)
