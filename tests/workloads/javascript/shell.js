// Runs shapes.js in SpiderMonkey's shell. The arguments are the seconds for each, and the shapes.
function rest() {
  print('{}');
  readline();
}

function start() {
  print('ready');
  readline();
  run(Number(scriptArgs[0]), scriptArgs.slice(1));
  onCallBack = () => JSON.stringify(0, rest);
  run(1, ['wasm']);
}

collect = () => (generation % 4 ? gc() : gc(globalThis, 'shrinking'));
cpuSeconds = cpuNow;
start();
