// Times of day, which every page gives in UTC, and the marks on an axis of time.

// Room for the longest label on an axis.
const AXIS_SPACING = 80;
const DAY_MS = 86_400_000;
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

// Such as "2030-01-31 14:05:00".
function dateAndTime(ms) {
  return new Date(ms).toISOString().slice(0, 19).replace("T", " ");
}

// The second date is left out if it is the same.
function periodText(fromMs, toMs) {
  const [from, to] = [fromMs, toMs].map(dateAndTime);
  const end = from.slice(0, 10) === to.slice(0, 10) ? to.slice(11) : to;
  return `${from} to ${end} UTC (${lengthText(toMs - fromMs)})`;
}

function lengthText(ms) {
  const [size, unit] = ms < 120_000 ? [1000, "s"] : ms < 7_200_000 ? [60_000, "min"] : [3_600_000, "h"];
  return `${Number((ms / size).toFixed(1))} ${unit}`;
}

// Fills an axis that is `width` pixels wide. Without `startMs`, it counts seconds from 0.
function drawAxis(axis, width, endNs, startMs) {
  const leastNs = (endNs * AXIS_SPACING) / width;
  const marks = startMs ? clockMarks(startMs, endNs, leastNs) : secondMarks(endNs, leastNs);
  const fits = ([ns]) => (1 - ns / endNs) * width > AXIS_SPACING * 0.7;
  axis.replaceChildren(...marks.filter(fits).map(([ns, text]) => {
    const label = element("span", "", text);
    label.style.left = `${(100 * ns) / endNs}%`;
    return label;
  }));
}

function secondMarks(endNs, leastNs) {
  const unit = 10 ** Math.floor(Math.log10(leastNs));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= leastNs);
  return Array.from({ length: Math.floor(endNs / step) + 1 }, (_, index) => (
    [index * step, `${Number(((index * step) / 1e9).toPrecision(6))} s`]
  ));
}

// Midnight has its date.
function clockMarks(startMs, endNs, leastNs) {
  const seconds = CLOCK_STEPS.find((each) => each * 1e9 >= leastNs);
  const step = seconds ? seconds * 1000 : Math.ceil(leastNs / 1e6 / DAY_MS) * DAY_MS;
  const marks = [];
  for (let ms = Math.ceil(startMs / step) * step; (ms - startMs) * 1e6 <= endNs; ms += step) {
    const [from, to] = ms % DAY_MS ? [11, step < 60_000 ? 19 : 16] : [0, 10];
    marks.push([(ms - startMs) * 1e6, dateAndTime(ms).slice(from, to)]);
  }
  return marks;
}
