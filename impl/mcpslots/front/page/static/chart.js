// One figure over the last hour, with its cap and its marks as dashed lines.

import { Component, createRef, html } from "./html.js";
import { clock, span } from "./words.js";

const [SHORTEST, LONGEST] = [60, 3600]; // seconds shown
const HEIGHT = 124;
const MARGIN = 24; // half the width of a time on the axis
const FONT = "11px system-ui, sans-serif";

const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

export class Chart extends Component {
  box = createRef();
  pointed = createRef();

  componentDidMount() {
    const axis = { stroke: colour("--quiet"), font: FONT, ticks: { show: false } };
    const format = (value) => this.props.format(value * this.props.unit);
    const options = {
      width: this.box.current.clientWidth,
      height: HEIGHT,
      padding: [8, 4, 0, 0],
      legend: { show: false },
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      scales: {
        x: { range: () => this.times },
        y: { range: (plot, min, max) => [0, this.top(max)] },
      },
      axes: [
        {
          ...axis,
          size: 22,
          space: 90,
          grid: { show: false },
          values: (plot, times, index, space, step) =>
            times.map((time) => {
              const left = plot.valToPos(time, "x");
              const fits = left > MARGIN && left < plot.bbox.width / uPlot.pxRatio - MARGIN;
              return fits ? clock(time).slice(0, step < 60 ? 8 : 5) : "";
            }),
        },
        {
          ...axis,
          size: this.props.unit > 1 ? 58 : 32,
          space: 20,
          incrs: [1, 10, 100, 1024, 10240, 102400].flatMap((it) => [it, 2 * it, 5 * it]),
          grid: { stroke: colour("--line"), width: 1 },
          values: (plot, values) => values.map(format),
        },
      ],
      series: [
        {},
        {
          stroke: colour("--good"),
          fill: colour("--good-tint"),
          width: 2,
          points: { show: false },
          paths: uPlot.paths.stepped({ align: 1 }),
        },
      ],
      hooks: { draw: [() => this.drawLimits()], setCursor: [() => this.showPointed(format)] },
    };
    const data = this.data();
    this.plot = new uPlot(options, data, this.box.current);
    this.observer = new ResizeObserver(([{ contentRect }]) =>
      this.plot.setSize({ width: contentRect.width, height: HEIGHT }),
    );
    this.observer.observe(this.box.current);
  }

  componentDidUpdate() {
    this.plot.setData(this.data());
  }

  componentWillUnmount() {
    this.observer.disconnect();
    this.plot.destroy();
  }

  seconds() {
    const { now, samples } = this.props.state;
    return Math.min(Math.max(now - samples[0].time, SHORTEST), LONGEST);
  }

  data() {
    const { state, field, current, unit } = this.props;
    const start = state.now - this.seconds();
    const first = Math.max(
      state.samples.findLastIndex((it) => it.time <= start),
      0,
    );
    // The time of day may have been set back, and a chart's times must not fall.
    let latest = start;
    const samples = state.samples.slice(first);
    const times = samples.map((it) => (latest = Math.min(Math.max(it.time, latest), state.now)));
    this.times = [start, state.now];
    return [
      [...times, state.now],
      [...samples.map((it) => it[field] / unit), current / unit],
    ];
  }

  /** A cap that is far away would flatten the line, so it is left out. */
  top(highest) {
    const { cap, unit, marks } = this.props;
    const isShown = cap && (marks.length || cap / unit < 3 * highest);
    return Math.max(isShown ? cap / unit : 0, 1.1 * highest, unit > 1 ? 20 : 2);
  }

  drawLimits() {
    const { cap, marks, unit } = this.props;
    const { ctx, bbox } = this.plot;
    const lines = [
      [cap, "--bad"],
      [marks[1], "--warn"],
      [marks[0], "--quiet"],
    ];
    ctx.save();
    ctx.lineWidth = devicePixelRatio;
    ctx.setLineDash([4 * devicePixelRatio, 4 * devicePixelRatio]);
    for (const [value, name] of lines) {
      if (!value || value / unit > this.plot.scales.y.max) continue;
      const y = this.plot.valToPos(value / unit, "y", true);
      ctx.strokeStyle = colour(name)();
      ctx.beginPath();
      ctx.moveTo(bbox.left, y);
      ctx.lineTo(bbox.left + bbox.width, y);
      ctx.stroke();
    }
    ctx.restore();
  }

  showPointed(format) {
    const { cursor, data } = this.plot;
    const time = this.plot.posToVal(cursor.left, "x");
    const index = cursor.left < 0 ? -1 : data[0].findLastIndex((it) => it <= time);
    this.pointed.current.textContent =
      index < 0 ? "" : `${format(data[1][index])} at ${clock(time)}`;
  }

  render({ field }) {
    const label = `A chart of the ${field} in the last ${span(this.seconds())}`;
    return html`<div class="chart">
      <div ref=${this.box} role="img" aria-label=${label} />
      <span ref=${this.pointed} class="pointed" />
    </div>`;
  }
}
