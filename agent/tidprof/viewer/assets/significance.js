// Tells a real change in a share from sampling noise, as profile/significance.py does and explains.

const FALSE_ALARM_RATE = 0.01;
const LARGE_VARIANCE = 10_000;

// For pairs of shares, before and after, from so many samples: whether each change is real.
function realChanges(pairs, sizes) {
  const known = new Map();
  const chances = pairs.map((shares) => {
    const hits = shares.map((share, side) => Math.round(share * sizes[side]));
    return remembered(known, hits.join(), () => chanceOfDifference(...hits, ...sizes));
  });
  const real = pairs.map(() => false);
  const order = [...chances.keys()].sort((a, b) => chances[a] - chances[b]);
  for (const [rank, index] of order.entries()) {
    if (chances[index] * (pairs.length - rank) > FALSE_ALARM_RATE) break;
    real[index] = true;
  }
  return real;
}

function chanceOfDifference(hitsA, hitsB, sizeA, sizeB) {
  if (hitsA * sizeB === hitsB * sizeA) return 1;
  if (hitsA * sizeB < hitsB * sizeA) return chanceOfDifference(hitsB, hitsA, sizeB, sizeA);
  const [hits, size] = [hitsA + hitsB, sizeA + sizeB];
  const variance = (hits * (size - hits) * sizeA * sizeB) / (size * size * (size - 1));
  if (variance > LARGE_VARIANCE) return normalTails((hitsA - (hits * sizeA) / size - 0.5) / Math.sqrt(variance));
  let term = Math.exp(Math.min(logChoose(sizeA, hitsA) + logChoose(sizeB, hitsB) - logChoose(size, hits), 0));
  let tail = 0;
  for (let [a, b] = [hitsA, hitsB]; term > tail * 1e-9; a++, b--) {
    tail += term;
    term *= ((sizeA - a) * b) / ((a + 1) * (sizeB - b + 1));
  }
  return Math.min(2 * tail, 1);
}

// Both tails beyond so many deviations. This bound is within 2% wherever a change could be real.
function normalTails(deviations) {
  const density = Math.exp(-(deviations ** 2) / 2) / Math.sqrt(2 * Math.PI);
  return deviations < 1 ? 1 : (8 * density) / (3 * deviations + Math.sqrt(deviations ** 2 + 8));
}

function logChoose(size, count) {
  return logFactorial(size) - logFactorial(count) - logFactorial(size - count);
}

// Stirling's series, which from 1 on is good to three digits.
function logFactorial(n) {
  return n && n * Math.log(n) - n + Math.log(2 * Math.PI * n) / 2 + 1 / (12 * n) - 1 / (360 * n ** 3);
}
