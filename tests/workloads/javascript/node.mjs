// Runs shapes.js in node or Deno. The arguments are the seconds for each, and the shapes.
import fs from 'node:fs';
import vm from 'node:vm';

const filename = new URL('shapes.js', import.meta.url).pathname;
vm.runInThisContext(fs.readFileSync(filename, 'utf8'), { filename });

function rest() {
  fs.writeSync(1, '{}\n');
  fs.readSync(0, new Uint8Array(1));
}

function start([seconds, ...shapes]) {
  fs.writeSync(1, 'ready\n');
  fs.readSync(0, new Uint8Array(1));
  run(Number(seconds), shapes);
  globalThis.onCallBack = () => JSON.stringify(0, rest);
  run(1, ['wasm']);
}

globalThis.collect = globalThis.gc;
globalThis.cpuSeconds = () => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
};
setTimeout(start, 0, process.argv.slice(2));
