// Shows lines that Python has highlighted, and keeps the marked ones in view.
const STEPS = { ArrowUp: -1, ArrowDown: 1 };

function render({ model, el }) {
  const pane = element("div", "lines", el);
  Object.assign(pane, { tabIndex: 0, role: "group", ariaLabel: "OpenCL source" });
  const follow = () => reveal(pane, pane, model.get("revealed"));

  // Only the lines that differ are replaced, since laying out text is the browser's main cost.
  let [shown, followed] = [[], ""];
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
    markRows(pane, model);
    // If the marks stay where they were, so does a reader who has scrolled away from them.
    const following = String(model.get("revealed"));
    if (following !== followed) follow();
    followed = following;
  }

  let picked = 0;
  function pick(line) {
    picked = Math.max(Math.min(line, shown.length), 1);
    model.send(picked);
  }

  pane.addEventListener("click", (event) => {
    const line = event.target.closest("[data-line]");
    if (line && getSelection().isCollapsed) pick(Number(line.dataset.line));
  });
  pane.addEventListener("keydown", (event) => {
    if (!STEPS[event.key]) return;
    event.preventDefault();
    pick((picked || model.get("revealed")[0] || 0) + STEPS[event.key]);
    reveal(pane, pane, [picked]);
  });
  onLines(model, show);
  show();
  const observer = new ResizeObserver(follow);
  observer.observe(pane);
  return () => observer.disconnect();
}

export default { render };
