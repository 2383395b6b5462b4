// top > middle > (Array.prototype.sort) > compare > tiny, with allocation and calls into C++.
const { awaitGo, report, cpuSeconds, seconds } = require('./protocol');

function tiny(value) {
  return (value * 31) % 97;
}

function compare(left, right) {
  return tiny(left.key) - tiny(right.key);
}

function middle(size) {
  const items = [];
  for (let key = 0; key < size; key++) items.push({ key, text: `item ${key}` });
  items.sort(compare);
  return JSON.stringify(items).length;
}

function top() {
  let total = 0;
  for (const end = cpuSeconds() + seconds; cpuSeconds() < end; ) {
    // Emulated, a look at the clock after every call takes 3% of the time, outside the chain.
    for (let lap = 0; lap < 16; lap++) total += middle(2000);
  }
  return total;
}

awaitGo();
top();
report({});
