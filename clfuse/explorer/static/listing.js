// Shows lines that Python has highlighted, and keeps the marked ones in view.
function render({ model, el }) {
  const pane = document.createElement("div");
  pane.className = "clfuse-lines";
  pane.tabIndex = 0;
  el.append(pane);

  function reveal() {
    const { operator = [], taken = [] } = model.get("marks");
    const wanted = operator.length ? operator : taken;
    const first = pane.children[wanted[0] - 1];
    const last = pane.children[wanted.at(-1) - 1];
    if (!first || !last) return;
    const top = first.offsetTop;
    const bottom = last.offsetTop + last.offsetHeight;
    if (top < pane.scrollTop || bottom > pane.scrollTop + pane.clientHeight) {
      // Not scrollIntoView, which would move the notebook too.
      pane.scrollTop = Math.min(top - 24, (top + bottom - pane.clientHeight) / 2);
    }
  }

  let followed = "";
  function mark() {
    const marks = model.get("marks");
    for (const line of pane.children) line.className = "";
    for (const [kind, numbers] of Object.entries(marks)) {
      for (const number of numbers) pane.children[number - 1]?.classList.add(`clfuse-${kind}`);
    }
    // If the marks stay where they were, so does a reader who has scrolled away from them.
    const following = JSON.stringify([marks.operator, marks.taken]);
    if (following !== followed) reveal();
    followed = following;
  }

  // Only the lines that differ are replaced, since laying out text is the browser's main cost.
  let shown = [];
  function show() {
    const lines = model.get("lines");
    while (pane.children.length > lines.length) pane.lastChild.remove();
    lines.forEach(([indent, code], place) => {
      if (shown[place]?.[0] === indent && shown[place][1] === code) return;
      const line = pane.children[place] ?? pane.appendChild(document.createElement("div"));
      line.dataset.line = place + 1;
      line.style.setProperty("--indent", `${indent}ch`);
      line.innerHTML = `<code><span class="clfuse-indent">${" ".repeat(indent)}</span>${code}</code>`;
    });
    shown = lines;
    mark();
  }

  pane.addEventListener("click", (event) => {
    const line = event.target.closest("[data-line]");
    if (line && getSelection().isCollapsed) model.send(Number(line.dataset.line));
  });
  model.on("change:lines", show);
  model.on("change:marks", show);
  show();
  const observer = new ResizeObserver(reveal);
  observer.observe(pane);
  return () => observer.disconnect();
}

export default { render };
