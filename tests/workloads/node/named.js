// Workers whose names share their first 15 bytes, each running a function of its own.
// Usage: named.js steady SECONDS. It prints the CPU time that "orders" used.
const fs = require('fs');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');

function spin() {
  let total = 0;
  for (let i = 0; i < 1e5; i++) total += Math.sqrt(i);
  return total;
}

const laps = {
  spin,
  orders() { return spin() + 1; },
  payments() { return spin() + 2; },
};

function start(name, lap, seconds) {
  const worker = new Worker(__filename, { name, workerData: { lap, seconds } });
  return new Promise((resolve) => worker.once('message', (used) => resolve(lap === 'orders' ? used : 0)));
}

async function main() {
  const seconds = Number(process.argv[3]);
  fs.writeSync(1, 'ready\n');
  fs.readSync(0, Buffer.alloc(16));
  const used = await Promise.all([
    start('kafka-consumer-orders-1', 'orders', seconds),
    start('kafka-consumer-orders-größe-函数', 'orders', seconds),
    start('kafka-consumer-payments-1', 'payments', seconds),
    start('pool-1-thread-1', 'spin', seconds),
    start('pool-1-thread-12', 'payments', seconds),
    start(undefined, 'payments', seconds),
  ]);
  fs.writeSync(1, `${JSON.stringify({ used: used.reduce((sum, each) => sum + each) })}\n`);
}

if (isMainThread) {
  main();
} else {
  const end = Date.now() + 1000 * workerData.seconds;
  while (Date.now() < end) laps[workerData.lap]();
  parentPort.postMessage(Number(fs.readFileSync('/proc/thread-self/schedstat', 'utf8').split(' ')[0]) / 1e9);
}
