// Two workers run different functions. Each reports its thread id, and runs until it is killed.
const fs = require('fs');
const { Worker, isMainThread, workerData } = require('worker_threads');

function apples() {
  let total = 0;
  for (let i = 0; i < 1e6; i++) total += Math.sqrt(i);
  return total;
}

function pears() {
  let total = 0;
  for (let i = 0; i < 1e6; i++) total ^= i * 7;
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
