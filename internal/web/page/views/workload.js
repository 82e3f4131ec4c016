import { h } from '../dom.js';
import { bytes, count, duration, moment, number, sentence, since, words } from '../format.js';
import { badge, card, crumb, facts, heading, none, queueLink, stateBadge, table } from '../parts.js';
import { link } from '../route.js';

export function workload({ workload: w, explanation: e, pods, morePods }) {
  return [
    crumb('Workloads', ['workloads']),
    heading([w.name, stateBadge(e.state)], `${w.kind} in ${w.namespace}`),
    h('div.columns.apart',
      h('div.stack',
        verdict(e),
        e.remedies?.length > 0 && card('What would help', h('span.quiet', 'Each was tried on a copy of the cluster'), h('ol.items', e.remedies.map(remedy))),
        e.holders?.length > 0 && card('Who holds the room', null, holders(e.holders)),
        e.evictions?.length > 0 && card('Evictions', null, h('ol.items', e.evictions.map(eviction))),
        pods.length > 0 && card('Pods', morePods > 0 && h('span.quiet', `and ${number(morePods)} more`), podTable(pods))),
      card('Details', null, details(w))),
  ];
}

function verdict(e) {
  const [tone, title] = { never: ['bad', 'It cannot start until something changes'], 'not-yet': ['wait', 'It cannot start yet'] }[e.outlook] ??
    [e.state === 'Running' && !e.blockers?.length ? 'good' : 'busy', words(e.state)];
  const wait = (new Date(e.expectedStart) - Date.now()) / 1000;
  return h('section.card.verdict', { class: tone },
    h('div.summary', h('h2', title), h('p', sentence(e.summary)),
      h('p.quiet', [
        e.place > 0 && `Place ${number(e.place)} of ${number(e.inLine)} in its queue's line.`,
        wait > 0 && `Expected to start in ${duration(wait)}, at ${moment(e.expectedStart)}.`,
      ].filter(Boolean).join(' '))),
    e.blockers?.length > 0 && h('ol.items', e.blockers.map(blocker)),
    e.unread?.length > 0 && h('p.note', `Could not be read: ${e.unread.join('; ')}`));
}

const blocker = ({ reason, message, final, pool, figures = {} }) =>
  h('li',
    h('h3', words(reason), pool && badge(`pool ${pool}`), final && badge('waiting will not help', 'bad')),
    h('p', sentence(message)),
    h('dl.figures', Object.entries(figures).map(([name, n]) => h('div', h('dt', sentence(words(name))), h('dd', number(n))))));

function remedy({ message, command }) {
  const onclick = async ({ target }) => {
    await navigator.clipboard.writeText(command);
    target.textContent = 'Copied';
  };
  return h('li', h('p', sentence(message)),
    command && h('div.copy', h('code.command', command), navigator.clipboard && h('button', { onclick }, 'Copy')));
}

const eviction = ({ time, message }) => h('li', h('p', sentence(message)), h('p.quiet', `${moment(time)}, ${since(time)} ago`));

const holders = (rows) => table([
  { title: 'Workload', class: 'name', cell: (x) => (x.name ? [x.name, h('small', x.namespace)] : h('span.quiet', 'Other tenants')) },
  { title: 'Queue', class: 'minor', cell: (x) => queueLink(x.queue) },
  { title: 'GPUs', class: 'number', cell: (x) => number(x.gpus) },
  { title: 'Why it stays', class: 'prose', cell: (x) => sentence(x.message) },
], rows);

const podTable = (pods) => table([
  { title: 'Pod', class: 'name', cell: (p) => p.name },
  { title: 'State', cell: (p) => stateBadge(p.state) },
  { title: 'Node', cell: (p) => (p.node ? h('a', { href: link(['nodes', p.node]) }, p.node) : none()) },
  { title: 'Age', class: 'number minor', cell: (p) => since(p.created) },
], pods);

function details(w) {
  const size = ({ gpu, cpu, memory }) => [gpu && count(gpu, 'GPU'), cpu && count(cpu, 'core'), memory && bytes(memory)].filter(Boolean).join(', ');
  const ago = (time) => time && h('span', { title: moment(time) }, `${since(time)} ago`);
  return facts(
    ['Queue', queueLink(w.queue)],
    ['Pool', w.pool],
    ['Asks for', size(w.requested)],
    ['Holds', size(w.allocated)],
    ['Pods', `${number(w.pods.placed)} placed, ${number(w.pods.waiting)} waiting`],
    ['Minimum', count(w.pods.min, 'pod')],
    ['Priority', w.priorityClass ? `${w.priorityClass} (${w.priority})` : number(w.priority)],
    ['Eviction', w.preemptibility],
    ['User', w.user],
    ['Created', ago(w.created)],
    ['Started', ago(w.started)],
    ['Last evicted', ago(w.evicted)],
    ['PodGroup', w.podGroup],
  );
}
