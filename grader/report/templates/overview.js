const table = document.getElementById("everyone");
const body = table.tBodies[0];
const search = document.getElementById("search");
const status = document.getElementById("status");
const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const rows = Array.from(body.rows, (row) => ({
  row,
  text: plain(Array.from(row.cells, (cell) => cell.textContent).join(" ")),
  status: row.cells[1].textContent,
}));

function filter() {
  const words = plain(search.value).split(/\s+/);
  let shown = 0;
  for (const entry of rows) {
    const wanted = !status.value || entry.status === status.value;
    entry.row.hidden = !(wanted && words.every((word) => entry.text.includes(word)));
    shown += !entry.row.hidden;
  }
  document.getElementById("shown").value = `${shown} of ${rows.length}`;
}

function sort(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const numeric = heading.classList.contains("n");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const keyed = rows.map(({ row }) => {
    const cell = row.cells[heading.cellIndex];
    return { row, key: numeric ? parseFloat(cell.dataset.value) : cell.textContent };
  });
  // A blank is not a low score: it goes last in either direction.
  const byNumber = (a, b) => isNaN(a) - isNaN(b) || sign * (a - b) || 0;
  keyed.sort((a, b) => (numeric ? byNumber(a.key, b.key) : sign * collator.compare(a.key, b.key)));
  body.replaceChildren();
  for (const { row } of keyed) body.append(row);
}

search.addEventListener("input", filter);
status.addEventListener("change", filter);
for (const heading of table.tHead.rows[0].cells) {
  heading.addEventListener("click", () => sort(heading));
}
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
filter();
