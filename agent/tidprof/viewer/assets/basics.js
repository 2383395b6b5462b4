// Small things that the language lacks.

function addTo(sums, key, amount) {
  sums.set(key, (sums.get(key) ?? 0) + amount);
}

function remembered(known, key, compute) {
  if (!known.has(key)) known.set(key, compute());
  return known.get(key);
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}
