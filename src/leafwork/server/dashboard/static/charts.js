// Draws each [data-chart] from its data-series: a column of times, then one for each line.

const HEIGHT = 220;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const duration = (seconds) => (seconds < 1 ? `${compact.format(seconds * 1000)}ms` : `${compact.format(seconds)}s`);

const KINDS = {
  throughput: { lines: { Succeeded: "green", "Failed attempts": "red" }, write: (rate) => `${compact.format(rate)}/s` },
  durations: { lines: { Mean: "blue" }, write: duration },
};

const plots = new WeakMap();

// A canvas understands neither variables nor light-dark(), so an element works the colour out.
function colour(name, opacity = 1) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${name})`;
  const rgb = getComputedStyle(probe).color;
  probe.remove();
  return rgb.replace("rgb(", "rgba(").replace(")", `, ${opacity})`);
}

function timeLabels(plot, times) {
  const inDays = times[1] - times[0] >= 86400;
  const parts = inDays ? { month: "short", day: "numeric" } : { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  return times.map((time) => new Date(time * 1000).toLocaleString([], parts));
}

function options({ lines, write }, width) {
  const axis = { stroke: () => colour("faint"), font: `11px ${getComputedStyle(document.body).fontFamily}`, ticks: { show: false } };
  const last = (plot, line) => plot.data[line].findLast((value) => value !== null);
  const value = (plot, at, line, index) => {
    const shown = index === null ? last(plot, line) : at;
    return shown === null || shown === undefined ? "–" : write(shown);
  };
  return {
    width,
    height: HEIGHT,
    cursor: { y: false, drag: { x: false }, sync: { key: "overview" } },
    scales: { y: { range: (plot, least, most) => [0, most * 1.12 || 1] } },
    axes: [
      { ...axis, grid: { show: false }, values: timeLabels, space: 55, size: 30 },
      { ...axis, grid: { stroke: () => colour("line"), width: 1 }, values: (plot, ticks) => ticks.map(write), space: 40, size: 56 },
    ],
    series: [
      { label: "At", value: (plot, time) => (time ? new Date(time * 1000).toLocaleString([], { weekday: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" }) : "now") },
      ...Object.entries(lines).map(([label, name]) => ({
        label,
        value,
        width: 1.75,
        stroke: () => colour(name),
        fill: () => colour(name, 0.12),
        // A value between two gaps has no line through it, so it is drawn as a point.
        points: { show: true, size: 5, fill: () => colour(name), filter: (plot, line) => lonePoints(plot.data[line]) },
      })),
    ],
  };
}

function lonePoints(values) {
  const isGap = (index) => (values[index] ?? null) === null;
  return [...values.keys()].filter((index) => !isGap(index) && isGap(index - 1) && isGap(index + 1));
}

export function drawCharts() {
  for (const element of document.querySelectorAll("[data-chart]")) {
    const data = JSON.parse(element.dataset.series);
    if (plots.has(element)) {
      plots.get(element).setData(data);
      continue;
    }
    const plot = new uPlot(options(KINDS[element.dataset.chart], element.clientWidth), data, element);
    new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT })).observe(element);
    plots.set(element, plot);
  }
}
