// An HTTP server on loopback and its own clients, with JSON, patterns, hashing and compression.
const crypto = require('crypto');
const http = require('http');
const util = require('util');
const zlib = require('zlib');

function makeOrder(number) {
  const lines = Array.from({ length: 5 + (number % 40) }, (_, index) => ({
    item: `item-${(number * 31 + index * 17) % 1000}`,
    price: ((number + index) % 97) / 4,
  }));
  return { number, lines, placed: new Date(number * 1e7).toISOString() };
}

const routes = {
  '/total': (order) => String(order.lines.reduce((sum, line) => sum + line.price, 0)),
  '/sorted': (order) => JSON.stringify(order.lines.sort((a, b) => a.item.localeCompare(b.item))),
  '/page': (order) => util.inspect(order).replace(/item-(\d+)/g, (_, id) => `<a href="${id}">`),
  '/signed': (order) => crypto.createHmac('sha256', 'key').update(JSON.stringify(order)).digest(),
  '/packed': (order) => zlib.gzipSync(JSON.stringify(order)),
};

async function answer(request, response) {
  const parts = [];
  for await (const part of request) parts.push(part);
  response.end(routes[request.url](JSON.parse(Buffer.concat(parts))));
}

function ask(port, number) {
  const path = Object.keys(routes)[number % 5];
  const next = (response) => response.resume().on('end', () => ask(port, number + 1));
  const request = http.request({ host: '127.0.0.1', port, path, method: 'POST' }, next);
  request.end(JSON.stringify(makeOrder(number)));
}

const server = http.createServer(answer).listen(0, '127.0.0.1', () => {
  for (let client = 0; client < 4; client++) ask(server.address().port, client * 1001);
});
