// Type-checks TypeScript's own declarations over and over. Run it where TypeScript is installed.
const { createRequire } = require('module');
const { cpuSeconds, seconds } = require('./protocol');

const ts = createRequire(`${process.cwd()}/`)('typescript');
const options = { strict: true, noEmit: true, types: ['node'] };
console.log('ready');
while (cpuSeconds() < seconds)
  ts.getPreEmitDiagnostics(ts.createProgram(['node_modules/typescript/lib/typescript.d.ts'], options));
