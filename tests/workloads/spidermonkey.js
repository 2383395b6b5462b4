// Hot Ion code that calls back through native code, then hot asm.js.
function compare(left, right) {
  let total = 0;
  for (let lap = 0; lap < 200; lap++) total += (left * lap) % 7;
  return total - right;
}

function AsmModule() {
  'use asm';
  function spin(laps) {
    laps = laps | 0;
    var value = 1;
    for (; laps; laps = (laps - 1) | 0) value = (value + (value >> 3)) ^ laps;
    return value | 0;
  }
  return spin;
}

const spin = AsmModule();
const items = Array.from({ length: 500 }, (_, index) => index);
print('ready');
readline();
for (const end = Date.now() + 1000 * Number(scriptArgs[0]); Date.now() < end; ) {
  items.slice().sort(compare);
  JSON.stringify(items, (key, value) => (key ? compare(value, 1) : value));
  spin(1000000);
}
print(JSON.stringify({ asm: isAsmJSFunction(spin) }));
