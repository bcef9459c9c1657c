// Edits in the browser's own storage, apart for each notebook and for each program in it.
function keptEdits(model) {
  const notebook = () => model.widget_manager?.context?.path ?? location.pathname;
  const name = () => `clfuse edits ${model.get("origin").program} ${notebook()}`;

  function read() {
    try {
      return [...JSON.parse(localStorage.getItem(name()) ?? "[]")];
    } catch {
      return []; // Storage is switched off.
    }
  }

  // Says whether it could be written.
  function replace(key, ...edits) {
    const all = [...read().filter((edit) => edit.key !== key), ...edits];
    try {
      if (all.length) localStorage.setItem(name(), JSON.stringify(all));
      else localStorage.removeItem(name());
      return true;
    } catch {
      return false;
    }
  }

  function keep(text) {
    const { key, settings } = model.get("origin");
    return replace(key, { key, settings, text });
  }

  return { read, keep, forget: (key) => replace(key) };
}

