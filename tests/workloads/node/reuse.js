// A dozen functions, each collected before the next is compiled, so that they share an address.
// Needs --expose-gc --allow-natives-syntax --no-compilation-cache.
// After the dozen, each line that it reads runs one more.
const { awaitGo, report, cpuSeconds, seconds } = require('./protocol');

function runOne(index) {
  const work = new Function(`return function reused_${index}(laps) {
    let value = 1;
    for (let lap = 0; lap < laps; lap++) value = (value + (value >> 3)) ^ lap;
    return value;
  }`)();
  %PrepareFunctionForOptimization(work);
  work(10);
  %OptimizeFunctionOnNextCall(work);
  work(10);
  const start = cpuSeconds();
  // Neighbours differ by a factor of three, so a name that slips by one is plain to see.
  while (cpuSeconds() < start + (index % 2 ? 3 : 1) * (seconds / 24)) work(1000000);
  return cpuSeconds() - start;
}

%NeverOptimizeFunction(runOne);
awaitGo();
const used = {};
for (let index = 0; ; index++) {
  used[`reused_${index}`] = runOne(index);
  if (index >= 11) {
    report(used);
    awaitGo();
  }
  gc();
  gc();
}
