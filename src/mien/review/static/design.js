// The design's cells. Each change is saved when the cell is left, and its errors appear beside it.
import { $, ask, element, inTurn, say } from "./common.js";

const body = $("design").tBodies[0];

let design;

export async function showDesign(revealed) {
  $("design-blind").hidden = revealed;
  $("design-tools").hidden = !revealed;
  if (!revealed) return;
  const next = await ask("design");
  if (next.version && next.version === design?.version) return;
  design = next;
  draw();
}

function draw() {
  const { header = [], rows = [], fixed = [], workbook } = design;
  const button = (text, title, change) =>
    element("button", { title, tabIndex: -1, onclick: () => reshape(change) }, text);
  const line = (row, at) => {
    const cell = (text, column) =>
      element("td", fixed.includes(column) ? { className: "fixed" } : { contentEditable: "true", spellcheck: false }, text);
    // A workbook's rows never move, since its colours, comments and charts would stay behind.
    const copy = () => rows.splice(workbook ? rows.length : at, 0, [...row]);
    const remove = () => confirm("Delete this row?") && (workbook ? row.fill("") : rows.splice(at, 1));
    const tools = [
      button("Copy", "Repeat this row, for another stretch or subject", copy),
      button("Delete", "Delete this row", remove),
    ];
    const ends = [element("td", {}, ...(fixed.length ? [] : tools)), element("td", { className: "error" })];
    return element("tr", {}, element("th", { className: "muted" }), ...row.map(cell), ...ends);
  };
  const names = header.length ? ["row", ...header, "", ""] : [];
  $("design").tHead.replaceChildren(element("tr", {}, ...names.map((name) => element("th", {}, name))));
  body.replaceChildren(...rows.map(line));
  $("column-name").hidden = $("add-column").hidden = fixed.length === header.length;
  showProblems();
}

function showProblems() {
  const { problems = [], rows = [], first, name, note } = design;
  const numbers = rows.map((_, at) => first + at);
  const count = `${problems.length || "No"} error${problems.length === 1 ? "" : "s"}`;
  $("design-status").textContent = [name && count, note || `Changes are saved to ${name} at once.`].filter(Boolean).join(". ");
  const general = problems.filter(({ row }) => !numbers.includes(row));
  $("design-problems").replaceChildren(...general.map(({ text }) => element("li", {}, text)));
  for (const cell of body.querySelectorAll(".wrong")) cell.classList.remove("wrong");
  [...body.rows].forEach((line, at) => {
    const own = problems.filter(({ row }) => row === numbers[at]);
    line.firstChild.textContent = numbers[at];
    line.lastChild.textContent = own.map(({ text }) => text).join(". ");
    for (const { column } of own) if (column !== null) line.cells[column + 1].classList.add("wrong");
  });
}

function save() {
  inTurn(async () => {
    try {
      const saved = await ask("design", { version: design.version, grid: [design.header, ...design.rows] });
      // The cells stay the page's own, since the user may have typed on.
      Object.assign(design, { version: saved.version, problems: saved.problems });
      showProblems();
      say("Saved");
    } catch (error) {
      design = await ask("design");
      draw();
      throw error;
    }
  });
}

function reshape(change) {
  if (!change()) return;
  draw();
  save();
}

const place = (cell) => [cell.parentElement.sectionRowIndex, cell.cellIndex - 1];

body.addEventListener("focusin", ({ target }) => target.isContentEditable && getSelection().selectAllChildren(target));
body.addEventListener("focusout", ({ target }) => {
  if (!target.isContentEditable || !target.isConnected) return;
  const [[row, column], text] = [place(target), target.textContent.trim()];
  if (design.rows[row]?.[column] === undefined || design.rows[row][column] === text) return;
  design.rows[row][column] = text;
  save();
});
body.addEventListener("keydown", (event) => {
  const way = { Enter: 1, ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!way || event.isComposing || !event.target.isContentEditable) return;
  event.preventDefault();
  const [row, column] = place(event.target);
  event.target.blur();
  body.rows[row + way]?.cells[column + 1].focus();
});
// Cells copied from a spreadsheet spread down and to the right, as plain text.
body.addEventListener("paste", (event) => {
  event.preventDefault();
  const text = event.clipboardData.getData("text/plain").replace(/\r?\n$/, "");
  if (!/[\t\n]/.test(text)) return void document.execCommand("insertText", false, text);
  const cell = document.activeElement;
  const [row, column] = place(cell);
  cell.blur();
  text.split(/\r?\n/).forEach((line, down) => {
    const cells = line.split("\t").slice(0, design.header.length - column);
    (design.rows[row + down] ??= design.header.map(() => "")).splice(column, cells.length, ...cells);
  });
  reshape(() => true);
});
$("add-column").onclick = () =>
  reshape(() => {
    const name = $("column-name").value.trim();
    $("column-name").value = "";
    return name && design.header.push(name) && design.rows.map((row) => row.push(""));
  });
