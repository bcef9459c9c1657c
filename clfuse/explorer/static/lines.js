// What the source pane and the editor share. Python puts this file in front of each one's own.
function element(tag, name, parent) {
  const made = document.createElement(tag);
  made.className = `clfuse-${name}`;
  parent.append(made);
  return made;
}

// Gives each row its marks and notes. `fits(number)` says whether Python's line is that row's.
function markRows(rows, model, fits = () => true) {
  for (const row of rows.querySelectorAll(":scope > [class]")) row.removeAttribute("class");
  for (const note of rows.querySelectorAll(".clfuse-line-note")) note.remove();
  const rowAt = (number) => (fits(number) ? rows.children[number - 1] : null);
  for (const [kind, numbers] of Object.entries(model.get("marks"))) {
    for (const number of numbers) rowAt(number)?.classList.add(`clfuse-${kind}`);
  }
  for (const [number, notes] of Object.entries(model.get("notes"))) {
    const row = rowAt(number);
    for (const [kind, text] of row ? notes : []) {
      Object.assign(element("span", "line-note", row), { textContent: text }).dataset.kind = kind;
    }
  }
}

// Not scrollIntoView, which would move the notebook too.
function reveal(pane, rows, numbers) {
  const [first, last] = [numbers[0], numbers.at(-1)].map((number) => rows.children[number - 1]);
  if (!first || !last) return;
  const [top, bottom] = [first.offsetTop, last.offsetTop + last.offsetHeight];
  if (top < pane.scrollTop || bottom > pane.scrollTop + pane.clientHeight) {
    const lead = Math.min(24, pane.clientHeight / 4);
    pane.scrollTop = Math.min(top - lead, (top + bottom - pane.clientHeight) / 2);
  }
}

// Calls `show` once for each message from Python, however many of the traits it changes.
function onLines(model, show) {
  let isDue = false;
  for (const name of ["lines", "marks", "notes", "revealed"]) {
    model.on(`change:${name}`, () => {
      if (!isDue) queueMicrotask(() => ((isDue = false), show()));
      isDue = true;
    });
  }
}

