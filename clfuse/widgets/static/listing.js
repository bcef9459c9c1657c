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

  let shown;
  function show() {
    const line = ([indent, code], place) =>
      `<div data-line="${place + 1}" style="--indent: ${indent}ch">` +
      `<code><span class="clfuse-indent">${" ".repeat(indent)}</span>${code}</code></div>`;
    if (shown !== model.get("lines")) {
      shown = model.get("lines");
      pane.innerHTML = shown.map(line).join("");
    }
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
