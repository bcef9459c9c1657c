// Indentation in a text area.
const INDENT = "    ";

// Only execCommand changes the text in a way that the browser can undo.
function overwrite(box, start, end, text) {
  if (box.value.slice(start, end) === text) return;
  box.setSelectionRange(start, end);
  document.execCommand(text ? "insertText" : "delete", false, text);
}

const lineStart = (box, place) => box.value.slice(0, place).lastIndexOf("\n") + 1;
const beforeCaret = (box) => box.value.slice(lineStart(box, box.selectionStart), box.selectionStart);
const outdented = (line) => line.replace(/^( {1,4}|\t)/, "");

function breakLine(box) {
  const before = beforeCaret(box);
  const indent = before.match(/^\s*/)[0] + (/[{(]\s*$/.test(before) ? INDENT : "");
  overwrite(box, box.selectionStart, box.selectionEnd, `\n${indent}`);
}

function closeBrace(box) {
  const before = beforeCaret(box);
  const start = box.selectionStart - before.length;
  if (before.trim()) overwrite(box, box.selectionStart, box.selectionEnd, "}");
  else overwrite(box, start, box.selectionEnd, `${outdented(before)}}`);
}

function shiftLines(box, isOutward) {
  const { selectionStart: start, selectionEnd: end, value } = box;
  if (start === end && !isOutward) {
    return overwrite(box, start, end, INDENT.slice(beforeCaret(box).length % INDENT.length));
  }
  // A selection that ends at the start of a line does not take in that line.
  const stop = `${value}\n`.indexOf("\n", end > start ? end - 1 : end);
  const first = lineStart(box, start);
  const lines = value.slice(first, stop).split("\n");
  const shifted = lines.map((line) => (isOutward ? outdented(line) : line && INDENT + line));
  const text = shifted.join("\n");
  overwrite(box, first, stop, text);
  const from = Math.max(start + shifted[0].length - lines[0].length, first);
  const to = Math.max(end + text.length - (stop - first), from);
  box.setSelectionRange(start === first ? first : from, to);
}

