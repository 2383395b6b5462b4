// Fits a function's name into a frame.

// No compiler's name is useful beyond this, and a hostile one should not slow each repaint.
const MAX_SHORTENED_LENGTH = 2000;

// Cutting the end off a C++ or Rust name leaves only its namespace, so the name first loses its
// arguments, then its scopes from the outside in.
function shorterForms(name) {
  if (!name.includes("::") || name.length > MAX_SHORTENED_LENGTH) return [name];
  if (/operator|^</.test(name)) return [name];
  let bare = "";
  let nesting = 0;
  for (const letter of name.replaceAll("(anonymous namespace)::", "")) {
    if (letter === "<" || letter === "(") nesting++;
    if (!nesting) bare += letter;
    if (letter === ">" || letter === ")") nesting--;
  }
  // Other words are a return type or a qualifier.
  const qualified = bare.split(" ").findLast((word) => /^[^:].*::./.test(word));
  if (nesting || !qualified) return [name];
  const scopes = qualified.split("::");
  return [name, ...scopes.map((_, at) => (at ? "…" : "") + scopes.slice(at).join("::"))];
}

function fitLabel(pen, name, room) {
  // No letter is under two pixels wide, so a huge name need not be measured whole.
  const longest = Math.ceil(room / 2);
  const fits = (text) => text.length <= longest && pen.measureText(text).width <= room;
  if (fits(name)) return name;
  const forms = shorterForms(name);
  const whole = forms.slice(1).find(fits);
  if (whole) return whole;
  const shortest = forms.at(-1).replace(/^…/, "");
  let least = 0;
  let most = Math.min(shortest.length, longest);
  while (least < most) {
    const middle = Math.ceil((least + most) / 2);
    if (fits(`${shortest.slice(0, middle)}…`)) least = middle;
    else most = middle - 1;
  }
  return least ? `${shortest.slice(0, least)}…` : "";
}
