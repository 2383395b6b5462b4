// Each way to name a function, and to store a name or a script. Reports where each one starts.
const vm = require('vm');
const { awaitGo, report, cpuSeconds, seconds } = require('./protocol');

const locals = Array.from({ length: 80 }, (_, index) => `local${index}`).join();
const cases = [
  ['plain', 'function plain() { WORK }; plain'],
  ['arrow', 'const arrow = () => { WORK }; arrow'],
  ['(anonymous)', '(function () { WORK })'],
  ['shelf.box.lid', 'var shelf = { box: {} }; shelf.box.lid = function () { WORK }'],
  ['get size', 'const sized = { get size() { WORK } }; () => sized.size'],
  ['Widget', 'class Widget { constructor() { WORK } }; () => new Widget()'],
  ['#hidden', 'class Shy { #hidden() { WORK } go() { this.#hidden(); } }; () => new Shy().go()'],
  ['counting', 'function* counting() { yield; WORK }; () => [...counting()]'],
  ['waiting', 'async function waiting() { await 0; WORK }; waiting'],
  ['größe', 'function größe() { WORK }; größe'],
  ['計算', 'function 計算() { WORK }; 計算'],
  ['closing', 'function closing() { let kept; globalThis.f = () => kept; WORK }; closing'],
  ['crowded', `function crowded() { let ${locals}; globalThis.f = () => [${locals}]; WORK }; crowded`],
];
const endings = ['\n', '\r\n', '\r', '\u2028'];
// A stalled CPU can leave a turn without samples, and the last round may be read after the exit.
const rounds = 4;

globalThis.spin = function spin() {
  let total = 0;
  for (const end = cpuSeconds() + seconds / cases.length / rounds; cpuSeconds() < end; )
    for (let lap = 1; lap < 20000; lap++) total += Math.sqrt(lap);
  return total;
};

async function main() {
  const truth = {};
  const functions = cases.map(([name, text], index) => {
    const ending = endings[index % endings.length];
    const source = ending.repeat(index) + text.replace('WORK', `${ending}spin();${ending}`);
    truth[`case_${index}.js`] = { name, line: 100 + index + 1 };
    return vm.runInThisContext(source, { filename: `case_${index}.js`, lineOffset: 100 });
  });
  awaitGo();
  for (let round = 0; round < rounds; round++) for (const each of functions) await each();
  report(truth);
}

main();
