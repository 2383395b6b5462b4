const fs = require('fs');

exports.awaitGo = () => {
  fs.writeSync(1, 'ready\n');
  const byte = Buffer.alloc(1);
  while (fs.readSync(0, byte) && byte[0] !== 10);
};

exports.report = (truth) => fs.writeSync(1, `${JSON.stringify(truth)}\n`);

exports.cpuSeconds = () => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
};

exports.seconds = Number(process.argv[2]);
