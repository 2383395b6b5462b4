// Two callbacks without names, on lines 2 and 3, whose times are 3 to 1.
setInterval(() => { for (let i = 0; i < 9e6; i++) globalThis.a = (i * 31) | 0; }, 1);
setInterval(() => { for (let i = 0; i < 3e6; i++) globalThis.b = (i * 33) | 0; }, 1);
console.log('ready');
