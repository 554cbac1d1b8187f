// Puts a whole, searchable table in place of its first rows. See reporting/search.py.
const home = document.currentScript.parentElement;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

async function load(library) {
  const { js, css } = await unpack(library);
  const ours = `.dt-container .dt-right { white-space: nowrap; }
    .dt-container { font-size: 0.88rem; }
    .dt-container table.dataTable td:not(.dt-right) { min-width: 5em; }
    .dt-container table.dataTable { display: table; margin: 0; }
    .dt-container .dt-layout-table > .dt-layout-cell { overflow-x: auto; }`;
  document.head.appendChild(document.createElement("style")).textContent = css + ours;
  return import(URL.createObjectURL(new Blob([js], { type: "text/javascript" })));
}

// A number sorts by its value, and a gap below every number.
function number(text, use) {
  if (use !== "sort") return use === "filter" ? `${text} ${text.replace("−", "-")}` : text;
  const value = parseFloat(text.replaceAll(",", "").replace("−", "-").replace("inf", "Infinity"));
  return Number.isNaN(value) ? -Infinity : value;
}

const redrawn = () => dispatchEvent(new Event("tabledrawn"));

async function search(library, tables) {
  home.setAttribute("aria-busy", "true");
  const { jQuery } = await (window.unobservedTables ??= load(library));
  for (const [label, packed] of Object.entries(tables)) {
    const { columns, rows, total } = await unpack(packed);
    const block = home.querySelector(`[id="${label}"]`);
    const table = document.createElement("table");
    table.className = "compact hover";
    block.querySelector("table").replaceWith(table);
    if (rows.length === total) home.querySelector(`[data-cut="${label}"]`)?.remove();
    const cut = rows.length < total ? ` (of ${total.toLocaleString("en")} in the CSV)` : "";
    jQuery(table).DataTable({
      data: rows,
      columns: columns.map(({ title, numeric }) =>
        numeric
          ? { title, type: "num", className: "dt-right", render: number }
          : { title, className: "dt-left" }),
      order: [],
      drawCallback: redrawn,
      autoWidth: false,
      paging: rows.length > 25,
      pageLength: 15,
      lengthMenu: [15, 50, 200],
      language: { entries: { _: "rows", 1: "row" }, infoPostFix: cut },
    });
  }
  redrawn();
  home.removeAttribute("aria-busy");
}
