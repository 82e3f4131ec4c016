// Allocation over time: the queues' GPUs stacked, what waits above them, and what is ready as a line.

import { h, show, svg } from './dom.js';
import { number } from './format.js';
import { colour, key, legend, portion, swatch } from './parts.js';

const maxQueues = 8;
const shortest = 10_000;
const side = 1000; // of the drawing, which is stretched to fit
let pointer = null; // how far along the pointer is, from 0 to 1

export function chart(history) {
  const samples = history.map((sample) => ({ ...sample, at: Date.parse(sample.time) }));
  const end = Math.max(Date.now(), samples.at(-1).at);
  const start = Math.min(samples[0].at, end - shortest);
  const peak = Math.max(1, ...samples.map((s) => Math.max(s.ready, Math.min(s.allocated + s.pending, 1.5 * s.ready))));
  const step = 2 ** Math.ceil(Math.log2(peak / 6)); // GPUs come in powers of two
  const top = Math.ceil(peak / step) * step;
  const x = (time) => ((side * (time - start)) / (end - start)).toFixed(1);
  const y = (gpus) => (side * (1 - Math.min(gpus, top) / top)).toFixed(1);

  // A sample holds until the next, so lines go in steps.
  const line = (value) => `M${x(samples[0].at)} ${y(value(samples[0]))}${samples.map((s) => `H${x(s.at)}V${y(value(s))}`).join('')}H${side}`;
  const under = (value) => `${line(value)}V${side}H${x(samples[0].at)}z`;
  const queues = largest(samples);
  const upTo = (n) => (s) => queues.slice(0, n).reduce((sum, queue) => sum + gpusOf(s, queue), 0);
  const others = samples.some((s) => s.allocated - upTo(maxQueues)(s) > 0.005);
  const band = (value, fill) => svg('path.band', { d: under(value), style: { '--colour': fill } });

  const tip = () => {
    const time = start + pointer * (end - start);
    const sample = pointer !== null && samples.findLast((s) => s.at <= time);
    return sample && tooltip(sample, time, queues);
  };
  const point = (plot, to) => {
    pointer = to;
    show(plot.querySelector('.tip'), tip());
  };
  const onpointermove = ({ currentTarget: plot, clientX }) => point(plot, (clientX - plot.getBoundingClientRect().left) / plot.clientWidth);
  const now = samples.at(-1);
  const label = `${number(now.allocated)} of ${number(now.ready)} GPUs are allocated, and ${number(now.pending)} more are asked for`;

  return h('div.chart',
    h('div.plot', { role: 'img', 'aria-label': label, onpointermove, onpointerleave: (event) => point(event.currentTarget, null) },
      Array.from({ length: top / step + 1 }, (_, i) => h('div.level', { style: { bottom: portion(i * step, top) } }, h('span', number(i * step)))),
      svg('svg', { viewBox: `0 0 ${side} ${side}`, preserveAspectRatio: 'none' },
        svg('path.pending', { d: under((s) => s.allocated + s.pending) }),
        band((s) => s.allocated, colour('')),
        queues.map((queue, i) => band(upTo(i + 1), colour(queue))).reverse(),
        svg('path.ready', { d: line((s) => s.ready) })),
      ticks(start, end),
      h('div.tip', tip())),
    legend(queues.map((queue) => key(swatch(queue), queue)), others && key(swatch(''), 'others'),
      key('pending', 'pending'), key('ready', 'ready GPUs')));
}

const gpusOf = (sample, queue) => sample.queues.find((q) => q.name === queue)?.gpus ?? 0;

function largest(samples) {
  const peaks = new Map();
  for (const { name, gpus } of samples.flatMap((s) => s.queues)) peaks.set(name, Math.max(gpus, peaks.get(name) ?? 0));
  return [...peaks].sort((a, b) => b[1] - a[1]).slice(0, maxQueues).map(([name]) => name);
}

const clock = (time, seconds) =>
  new Date(time).toLocaleTimeString([], { hour: '2-digit', minute: '2-digit', second: seconds ? '2-digit' : undefined, hourCycle: 'h23' });

function ticks(start, end) {
  const minutes = [1 / 12, 0.25, 0.5, 1, 2, 5, 10, 15, 30, 60, 120].find((m) => (end - start) / (m * 60_000) <= 6) ?? 240;
  const step = Math.round(minutes * 60_000);
  const marks = [];
  for (let time = Math.ceil(start / step) * step; time <= end - (end - start) / 30; time += step) {
    marks.push(h('span.tick', { style: { left: portion(time - start, end - start) } }, clock(time, minutes < 1)));
  }
  return marks;
}

function tooltip(sample, time, queues) {
  const row = (name, gpus) => h('li', name, h('b', number(gpus)));
  return h('div', { class: pointer > 0.5 && 'flipped', style: { left: portion(pointer, 1) } },
    h('ul', h('li.quiet', clock(time, true)),
      queues.filter((queue) => gpusOf(sample, queue)).map((queue) => row(key(swatch(queue), queue), gpusOf(sample, queue))),
      row('Allocated', sample.allocated), row('Pending', sample.pending), row('Ready', sample.ready)));
}
