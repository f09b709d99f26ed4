// Each lead is a <tbody>, so that its plot moves with it. Empty cells sort last either way.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.closest("th"), table = heading.closest("table");
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const numeric = heading.classList.contains("number");
    const keyed = [...table.tBodies].map((body) => {
      const cell = body.rows[0].cells[heading.cellIndex];
      return { body, key: cell.dataset.sort ?? cell.textContent };
    });
    const compare = numeric ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    keyed.sort((a, b) => !a.key - !b.key || sign * compare(a.key, b.key));
    for (const { body } of keyed) table.append(body);
  });
}
