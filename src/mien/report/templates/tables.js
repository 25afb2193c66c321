// A click on a column's name sorts its table. Empty cells stay last.
(() => {
  const alphabet = new Intl.Collator(undefined, { numeric: true });
  for (const header of document.querySelectorAll("thead th")) {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(...header.childNodes);
    header.append(button);
    button.addEventListener("click", () => {
      const sign = header.ariaSort === "ascending" ? -1 : 1;
      for (const other of header.parentElement.cells) other.ariaSort = null;
      header.ariaSort = sign > 0 ? "ascending" : "descending";
      const body = header.closest("table").tBodies[0];
      const text = (row) => row.cells[header.cellIndex].textContent;
      const number = (row) => (text(row).startsWith("<") ? 0 : parseFloat(text(row)));
      const compare = header.classList.contains("number")
        ? (a, b) => number(a) - number(b)
        : (a, b) => alphabet.compare(text(a), text(b));
      const empty = (row) => text(row) === "\u2013";
      body.append(...[...body.rows].sort((a, b) => empty(a) - empty(b) || sign * compare(a, b) || 0));
    });
  }

  // What is folded is printed too.
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("details:not([open])")];
    for (const part of folded) part.open = true;
  });
  addEventListener("afterprint", () => {
    for (const part of folded) part.open = false;
  });
})();
