// With -r, keeps node alive after its script has ended, as a server would be.
process.on('exit', () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0));
