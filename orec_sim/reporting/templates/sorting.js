// A click on a column header sorts the table by it. Empty cells stay last.
const parseNumber = cell => parseFloat(cell.textContent.replace(/^[≥<\s]+/, ""));
const collator = new Intl.Collator(undefined, { numeric: true });

for (const button of document.querySelectorAll("th > button")) {
  button.onclick = () => {
    const header = button.parentElement;
    const body = header.closest("table").tBodies[0];
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of header.parentElement.children) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const cells = [...body.rows].map(row => row.cells[header.cellIndex]);
    const isNumeric = cells.every(cell => !cell.textContent || !isNaN(parseNumber(cell)));
    cells.sort((a, b) => !a.textContent - !b.textContent
      || sign * (isNumeric
        ? parseNumber(a) - parseNumber(b)
        : collator.compare(a.textContent, b.textContent)));
    body.append(...cells.map(cell => cell.parentElement));
  };
}
