// Two functions whose work is three to one, in asm.js or in WebAssembly.
const { awaitGo, report, cpuSeconds, seconds } = require('./protocol');

function AsmModule() {
  'use asm';
  function heavy(laps) {
    laps = laps | 0;
    var value = 1;
    for (; laps; laps = (laps - 1) | 0) value = (value + (value >> 3)) ^ laps;
    return value | 0;
  }
  function light(laps) {
    laps = laps | 0;
    var value = 1;
    for (; laps; laps = (laps - 1) | 0) value = (value + (value >> 3)) ^ laps;
    return value | 0;
  }
  return { heavy: heavy, light: light };
}

function wasmModule() {
  const sized = (bytes) => [bytes.length, ...bytes];
  const text = (name) => sized([...Buffer.from(name)]);
  const section = (id, ...bytes) => [id, ...sized(bytes)];
  const body = sized([
    ...[1, 1, 0x7f, 0x03, 0x40], // one local; loop
    ...[0x20, 1, 0x20, 1, 0x41, 3, 0x75, 0x6a, 0x20, 0, 0x73, 0x21, 1], // the same sum as above
    ...[0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b], // until --laps is 0
    ...[0x20, 1, 0x0b],
  ]);
  const bytes = [
    ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, 1, 0x60, 1, 0x7f, 1, 0x7f),
    ...section(3, 2, 0, 0),
    ...section(7, 2, ...text('heavy'), 0, 0, ...text('light'), 0, 1),
    ...section(10, 2, ...body, ...body),
    ...section(0, ...text('name'), ...section(1, 2, 0, ...text('heavy'), 1, ...text('light'))),
  ];
  return new WebAssembly.Instance(new WebAssembly.Module(new Uint8Array(bytes))).exports;
}

const { heavy, light } = process.argv[3] === 'asm' ? AsmModule() : wasmModule();

function drive() {
  for (const end = cpuSeconds() + seconds; cpuSeconds() < end; ) {
    const laps = 100000 + Math.floor(Math.random() * 100000);
    heavy(3 * laps);
    light(laps);
  }
}

awaitGo();
drive();
report({});
