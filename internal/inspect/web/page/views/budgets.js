import { h } from '../dom.js';
import { number, sentence } from '../format.js';
import { badge, colour, empty, heading, key, legend, none, portion, swatch, table } from '../parts.js';
import { link } from '../route.js';

export function budgets(items) {
  return [
    heading('Budgets', 'GPU-hours within each window. Standing is used over allotted, and the lower goes first.'),
    h('section.card', items.length
      ? [table(columns(items), items),
        h('footer', legend(key('held', 'used under contract'), key('unpaid', 'used free of charge'), key('fair', 'owed'), key('quota', 'allotted')))]
      : empty('No budgets yet', 'A Budget gives a queue a percent of GPU time, which its work spends through contracts.')),
  ];
}

function columns(items) {
  const scale = Math.max(...items.flatMap((b) => [b.allottedGPUHours, b.usedGPUHours + b.freeGPUHours]));
  const hours = (title, field, style = 'number minor') => ({ title, class: style, cell: (b) => number(b[field] >= 100 ? Math.round(b[field]) : b[field]) });
  const bar = (b) => {
    const mark = (style, value) => value > 0 && h(style, { style: { left: portion(value, scale) } });
    return h('div.bullet', { style: { '--colour': colour(b.queue) } },
      h('span.unpaid', { style: { width: portion(b.usedGPUHours + b.freeGPUHours, scale) } }),
      h('span.held', { style: { width: portion(b.usedGPUHours, scale) } }),
      mark('span.quota', b.allottedGPUHours), mark('span.fair', b.owedGPUHours));
  };
  const name = (b) => h('div.branch', { style: { '--depth': b.depth } },
    h('a.row', { href: link(['workloads'], { queue: b.queue }) }, swatch(b.queue), b.queue),
    h('small', [`${number(b.percent)}%`, b.window && `over ${b.window}`].filter(Boolean).join(' ')),
    b.problem && h('small.problem', sentence(b.problem)));

  return [
    { title: 'Queue', class: 'name', cell: name },
    { title: 'Time', class: 'wide', cell: bar },
    hours('Used', 'usedGPUHours', 'number'),
    hours('Owed', 'owedGPUHours'),
    hours('Allotted', 'allottedGPUHours'),
    hours('Free', 'freeGPUHours'),
    { title: 'Longest contract', class: 'number minor', cell: (b) => b.maxMinRuntime || none() },
    { title: 'Standing', class: 'number', cell: (b) => (b.problem ? none() : badge(b.standing.toFixed(2), b.standing > 1 ? 'wait' : 'good')) },
  ];
}
