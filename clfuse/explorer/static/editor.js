// A text box with line numbers, since build errors and diagnoses name lines.
function render({ model, el }) {
  const gutter = document.createElement("div");
  const box = document.createElement("textarea");
  gutter.className = "clfuse-gutter";
  Object.assign(box, { spellcheck: false, wrap: "off", ariaLabel: "OpenCL source" });
  box.dataset.lmSuppressShortcuts = "true";
  el.append(gutter, box);

  function number() {
    gutter.textContent = box.value.split("\n").map((_, place) => place + 1).join("\n") + "\n\n\n";
    gutter.scrollTop = box.scrollTop;
  }

  function show() {
    if (box.value !== model.get("value")) box.value = model.get("value");
    number();
  }

  box.addEventListener("input", () => {
    model.set("value", box.value);
    model.save_changes();
  });
  box.addEventListener("scroll", () => (gutter.scrollTop = box.scrollTop));
  model.on("change:value", show);
  show();
}

export default { render };
