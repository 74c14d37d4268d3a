// Sorting and searching. Without this script the page is whole, and its tables are in order.
"use strict";
const words = new Intl.Collator("en", { numeric: true });

// Exponents are compared apart, as a p-value may be too small for a number.
function byNumber(a, b) {
  const [x, y] = [a, b].map((text) => text.replaceAll(",", ""));
  const log = (text) => Number(text.split("e")[1] ?? 0) + Math.log10(text.split("e")[0]);
  return x - y || log(x) - log(y) || 0;
}

function sortBy(table, header) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const compare = header.matches(".text, .prose") ? words.compare : byNumber;
  const body = table.tBodies[0];
  const rows = [...body.rows].map((row) => [row.cells[header.cellIndex].textContent.trim(), row]);
  rows.sort(([a], [b]) => (a && b ? sign * compare(a, b) : !a - !b));
  body.replaceChildren(...rows.map(([, row]) => row));
}

function addSearch(table) {
  const rows = [...table.tBodies[0].rows];
  const box = Object.assign(document.createElement("div"), { className: "search" });
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Search" });
  const count = Object.assign(document.createElement("output"), { value: `${rows.length} rows` });
  input.setAttribute("aria-label", "Search this table");
  let texts;
  input.addEventListener("input", () => {
    texts ??= rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
    const wanted = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, at) => (row.hidden = !wanted.every((word) => texts[at].includes(word))));
    count.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  });
  box.append(input, count);
  table.parentNode.before(box);
}

for (const table of document.querySelectorAll("table")) {
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.addEventListener("click", () => sortBy(table, header));
    header.append(button);
  }
  if (table.tBodies[0].rows.length > 12) addSearch(table);
}
