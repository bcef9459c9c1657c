// A text area with invisible text, over the same lines as Python has highlighted them.
const PAUSE = 60; // Milliseconds with no key, after which Python hears of the text.

function render({ model, el }) {
  const pane = element("div", "scroller", el);
  const sheet = element("div", "sheet", pane);
  const rows = element("div", "rows", sheet);
  const box = element("textarea", "box", sheet);
  const remarks = element("div", "remarks", el);
  const edits = keptEdits(model);
  rows.ariaHidden = "true";
  Object.assign(box, { spellcheck: false, wrap: "off", autocapitalize: "off" });
  box.ariaLabel = "OpenCL source. Shift+Enter runs it. Escape, then Tab, leaves it.";
  const caretLine = () => box.value.slice(0, box.selectionStart).split("\n").length;

  // A line that Python has not seen yet is plain until it has.
  let [painted, followed, isKept] = [[], "", true];
  function paint() {
    const [lines, known] = [box.value.split("\n"), model.get("lines")];
    const colours = new Map(known);
    const fits = (number) => known[number - 1]?.[0] === lines[number - 1];
    while (rows.children.length > lines.length) rows.lastChild.remove();
    painted = lines.map((text, place) => {
      const code = fits(place + 1) ? known[place][1] : colours.get(text);
      if (painted[place]?.[0] !== text || painted[place][1] !== code) {
        const row = rows.children[place] ?? rows.appendChild(document.createElement("div"));
        row.dataset.line = place + 1;
        row[code ? "innerHTML" : "textContent"] = code || text;
      }
      return [text, code];
    });
    markRows(rows, model, fits);
    const following = String(model.get("revealed"));
    if (following !== followed) reveal(pane, rows, model.get("revealed"));
    followed = following;
    remark();
  }

  // A note at the end of a long line is out of sight, so those of one line are repeated below.
  function remark() {
    const notes = model.get("notes");
    const line = [caretLine(), ...model.get("revealed")].find((number) => notes[number]);
    const texts = line ? [`Line ${line}: ${notes[line].map(([, text]) => text).join("; ")}`] : [];
    if (!isKept) texts.push("This browser cannot keep your edit: its storage is full or off.");
    remarks.textContent = texts.join("\n");
  }

  let waiting = null;
  function tell(more = {}) {
    const typed = waiting === null ? {} : { text: box.value };
    clearTimeout(waiting);
    waiting = null;
    const message = { ...typed, ...more };
    if (Object.keys(message).length) model.send(message);
  }

  function take() {
    box.value = model.get("value");
    if (model.get("origin").isEdited) isKept = edits.keep(box.value);
    paint();
  }

  let isLeaving = false;
  box.addEventListener("keydown", (event) => {
    const { key, shiftKey, ctrlKey, metaKey, altKey, isComposing } = event;
    const leaves = isLeaving;
    if (key !== "Shift") isLeaving = key === "Escape";
    if (isComposing || altKey) return;
    if (key === "Enter" && (shiftKey || ctrlKey || metaKey)) tell({ run: true });
    else if (ctrlKey || metaKey) return;
    else if (key === "Enter") breakLine(box);
    else if (key === "}") closeBrace(box);
    else if (key === "Tab" && !leaves) shiftLines(box, shiftKey);
    else return;
    event.preventDefault();
  });
  box.addEventListener("input", () => {
    isKept = edits.keep(box.value);
    paint();
    // The area scrolled to its caret before the sheet had grown. The pane does that instead.
    pane.scrollBy(box.scrollLeft, 0);
    box.scrollTo(0, 0);
    reveal(pane, rows, [caretLine()]);
    clearTimeout(waiting);
    waiting = setTimeout(tell, PAUSE);
  });
  box.addEventListener("blur", () => tell()); // Before the click that took the focus.
  box.addEventListener("keyup", remark);
  box.addEventListener("click", () => (remark(), tell({ line: caretLine() })));
  model.on("change:revision", take);
  model.on("msg:custom", ({ forget }) => waiting === null && edits.forget(forget));
  onLines(model, paint);

  box.value = model.get("value");
  paint();
  if (edits.read().length) model.send({ kept: edits.read() });
  const observer = new ResizeObserver(() => reveal(pane, rows, model.get("revealed")));
  observer.observe(pane);
  return () => observer.disconnect();
}

export default { render };
