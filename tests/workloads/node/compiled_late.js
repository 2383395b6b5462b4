// Each function is handed around for a while before its first call compiles it, and runs briefly.
const fs = require('node:fs');
const vm = require('node:vm');
const { cpuSeconds } = require('./protocol');

const source = Array.from(
  { length: 20 },
  (_, n) => `function late_${n}(end) { while (Date.now() < end); }`,
).join('\n');
vm.runInThisContext(source, { filename: 'late.js' });

function handAround(f, end) {
  while (Date.now() < end) {
    for (let lap = 0; lap < 100; lap++) Object.isFrozen(f, f, f, f, f, f, f, f);
  }
}

fs.writeSync(1, 'ready\n');
fs.readSync(0, new Uint8Array(64));
for (let n = 0; n < 20; n++) {
  const late = globalThis[`late_${n}`];
  handAround(late, Date.now() + 30);
  // A busy machine may give it none of any one stretch of time.
  for (const end = cpuSeconds() + 0.025; cpuSeconds() < end; ) late(Date.now() + 30);
}
fs.writeSync(1, '{}\n');
fs.readSync(0, new Uint8Array(64));
