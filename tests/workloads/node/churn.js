// Short-lived functions that are compiled, deoptimised, moved and collected all the time.
// Family N is always lane_(N % 7) > outer_N > (Array.prototype.sort) > inner_N > tiny_N, and its
// source starts after N % 5 empty lines. Needs --expose-gc --allow-natives-syntax.
const vm = require('vm');
const { awaitGo, report, cpuSeconds, seconds } = require('./protocol');

function family(index) {
  const source = `${'\n'.repeat(index % 5)}(() => {
    function tiny_${index}(value) { return (value * 31) % 97; }
    function inner_${index}(a, b) { return tiny_${index}(a.key) - tiny_${index}(b.key); }
    function outer_${index}(items) { return items.slice().sort(inner_${index}).length; }
    return [outer_${index}, inner_${index}];
  })()`;
  return vm.runInThisContext(source, { filename: `family_${index}.js` });
}

const lanes = Array.from({ length: 7 }, (_, index) => {
  const lane = vm.runInThisContext(`(function lane_${index}(outer, items) {
    for (let lap = 0; lap < 25; lap++) outer(items);
  })`);
  %NeverOptimizeFunction(lane);
  return lane;
});

function exercise(index) {
  const functions = family(index);
  const run = (shape) => {
    const items = Array.from({ length: 150 }, (_, key) => ({ [shape]: 0, key }));
    for (const end = cpuSeconds() + 0.008; cpuSeconds() < end; )
      lanes[index % 7](functions[0], items);
  };
  for (const each of functions) %PrepareFunctionForOptimization(each);
  run('first');
  for (const each of functions) %CompileBaseline(each);
  run('first');
  gc();
  // Each new shape throws the optimised code away.
  for (const shape of ['first', 'second', 'third']) {
    run(shape);
    for (const each of functions) {
      %PrepareFunctionForOptimization(each);
      %OptimizeFunctionOnNextCall(each);
    }
    run(shape);
  }
}

awaitGo();
let families = 0;
for (const end = cpuSeconds() + seconds; cpuSeconds() < end; gc()) exercise(1000 + families++);
report({ families });
