// Known chains of calls, for any JavaScript engine. A host calls run(), and may set these three.
var collect = function () {};
var onCallBack = null;
var cpuSeconds = () => Date.now() / 1000; // a page has no better clock

function tiny(value, lap) {
  return (value * lap) % 7;
}

function weigh(key, value) {
  let total = 0;
  for (let lap = 0; lap < 2000; lap++) total += tiny(key.length, lap);
  return key ? total : value;
}

const ITEMS = Array.from({ length: 20 }, (_, index) => index);

function middle() {
  return JSON.stringify(ITEMS, weigh);
}

function callback() {
  return middle().length;
}

// It is too long for any compiler to inline, which the functions that lead to it are not.
const spin = new Function(
  `return function spin(laps) {
    let value = 1;
    for (; laps; laps--) { ${'value = (value + (value >> 3)) ^ laps;'.repeat(60)} }
    return value;
  }`,
)();

class Scale {
  constructor(laps) {
    this.value = spin(laps);
  }

  get größe() {
    return spin(20);
  }
}

function pass(work, laps) {
  return work(laps) + 1;
}

function relay(laps) {
  return pass(function closure(more) {
    return spin(laps + more);
  }, 10);
}

function inlined() {
  let total = 0;
  for (let lap = 0; lap < 100; lap++) total += relay(10) + new Scale(20).größe;
  return total;
}

// `split` calls `heavy` and `light`, which take 3 to 1. `call_out` calls JavaScript.
function assemble(suffix) {
  const sized = (bytes) => [(bytes.length & 127) | 128, bytes.length >> 7, ...bytes];
  const text = (name) => sized(Array.from(name, (letter) => letter.charCodeAt(0)));
  const list = (items) => [items.length, ...items.flat()];
  const section = (id, bytes) => [id, ...sized(bytes)];
  const [LOOP, END, BR_IF, CALL, GET, SET, TEE] = [0x03, 0x0b, 0x0d, 0x10, 0x20, 0x21, 0x22];
  const [CONST, ADD, SUB, MUL, XOR, SHR, I32] = [0x41, 0x6a, 0x6b, 0x6c, 0x73, 0x75, 0x7f];
  const stir = [GET, 1, GET, 1, CONST, 3, SHR, ADD, GET, 0, XOR, SET, 1];
  const again = [GET, 0, CONST, 1, SUB, TEE, 0, BR_IF, 0, END];
  const loop = [1, 1, I32, LOOP, 0x40, ...Array(100).fill(stir).flat(), ...again, GET, 1, END];
  const split = [0, GET, 0, CONST, 3, MUL, CALL, 1, GET, 0, CALL, 2, ADD, END];
  const callOut = [0, GET, 0, CALL, 0, CONST, 1, ADD, END];
  const passOn = [0, GET, 0, CALL, 3, CONST, 1, ADD, END];
  const names = ['heavy', 'light', 'split', 'call_out', 'pass_on'];
  const named = names.map((name, index) => [index + 1, ...text(name + suffix)]);
  const bytes = [
    ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, list([[0x60, 1, I32, 1, I32]])),
    ...section(2, list([[...text('host'), ...text('back'), 0, 0]])),
    ...section(3, list([0, 0, 0, 0, 0])),
    ...section(7, list(['split', 'callOut', 'passOn'].map((name, n) => [...text(name), 0, 3 + n]))),
    ...section(10, list([loop, loop, split, callOut, passOn].map(sized))),
    ...section(0, [...text('name'), ...section(1, list(named))]),
  ];
  const module = new WebAssembly.Module(new Uint8Array(bytes));
  return new WebAssembly.Instance(module, { host: { back } }).exports;
}

function back(laps) {
  if (onCallBack) onCallBack();
  return spin(laps);
}

function asmSource(suffix) {
  const loop = (name) => `function ${name}${suffix}(laps) {
      laps = laps | 0;
      var value = 1;
      for (; laps; laps = (laps - 1) | 0) { ${'value = (value + (value >> 3)) ^ laps;'.repeat(100)} }
      return value | 0;
    }`;
  return `return function Module(global, host) {
    'use asm';
    var back = host.back;
    ${loop('heavy')}
    ${loop('light')}
    function split${suffix}(laps) {
      laps = laps | 0;
      return ((heavy${suffix}((laps * 3) | 0) | 0) + (light${suffix}(laps) | 0)) | 0;
    }
    function call_out${suffix}(laps) {
      laps = laps | 0;
      return ((back(laps | 0) | 0) + 1) | 0;
    }
    return { split: split${suffix}, callOut: call_out${suffix} };
  }`;
}

function compileAsm(suffix) {
  return new Function(asmSource(suffix))()(globalThis, { back });
}

const modules = {};

function wasm() {
  modules.wasm ??= assemble('');
  return modules.wasm.split(200) + modules.wasm.callOut(200);
}

// An optimising compiler puts `split` inside its caller.
function relayed() {
  modules.relayed ??= assemble('');
  return modules.relayed.passOn(20);
}

function asm() {
  modules.asm ??= compileAsm('');
  return modules.asm.split(200) + modules.asm.callOut(200);
}

const TEXT = 'ab'.repeat(300);

function pattern() {
  return /(?:a|b)*c/.test(TEXT);
}

let generation = 1000;

// Each generation has the code of the last under other names, and often its addresses.
function churn() {
  const n = generation++;
  const outer = new Function(`
    function inner_${n}(work) { return work(1) + [{}, {}].length; }
    function reply_${n}(key, value) { return inner_${n}(value); }
    return function outer_${n}(work) {
      let total = '';
      for (let lap = 0; lap < 3000; lap++) total = JSON.stringify(work, reply_${n});
      return total;
    }`)();
  outer(spin);
  outer((n % 2 ? assemble(`_${n}`) : compileAsm(`_${n}`)).split);
  collect();
}

const SHAPES = { callback, inlined, wasm, relayed, asm, pattern, churn };

function run(seconds, names) {
  for (const name of names) {
    const work = SHAPES[name];
    // A busy machine may give it little of any one stretch of time.
    for (let left = seconds, end = cpuSeconds() + left; left > 0; left = end - cpuSeconds())
      for (const until = Date.now() + 1000 * left; Date.now() < until; ) work();
  }
}
