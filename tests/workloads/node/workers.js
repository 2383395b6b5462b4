// Two workers run different functions. Each reports its thread id, and runs until it is killed.
// Calls are long, so that the event loop takes no time and never gets hot enough to inline them.
const fs = require('fs');
const { Worker, isMainThread, workerData } = require('worker_threads');

function apples() {
  let total = 0;
  for (let i = 0; i < 5e7; i++) total += Math.sqrt(i);
  return total;
}

function pears() {
  let total = 0;
  for (let i = 0; i < 5e7; i++) total ^= i * 7;
  return total;
}

if (isMainThread) {
  for (const name of ['apples', 'pears']) new Worker(__filename, { workerData: name });
} else {
  const tid = Number(fs.readlinkSync('/proc/thread-self').split('/').pop());
  fs.writeSync(1, `${JSON.stringify({ [workerData]: tid })}\n`);
  const work = { apples, pears }[workerData];
  const again = () => {
    work();
    setImmediate(again);
  };
  again();
}
