// What the lanes of the flame graph page and of the status page share.

// As in activity.css.
const LANE_HEIGHT = 20;
// The shares of a core that may fill a lane, where no thread was busier.
const LANE_SCALES = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5];

// In two parts. Where there is no room for both, the name gives way to what tells it from others.
function laneLabel(label) {
  const [, name, ending] = /^(.*?)( \([^()]*\)|\W?\d*(?: \[main\])?)$/s.exec(label);
  return [element("span", "", name), element("span", "", ending)];
}
