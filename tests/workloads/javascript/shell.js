// Runs shapes.js in SpiderMonkey's shell. The arguments are the seconds for each, and the shapes.
function awaitLine() {
  readline();
}

function start() {
  print('ready');
  JSON.stringify(0, awaitLine);
  run(Number(scriptArgs[0]), scriptArgs.slice(1));
  print('{}');
  readline();
}

collect = () => (generation % 4 ? gc() : gc(globalThis, 'shrinking'));
start();
