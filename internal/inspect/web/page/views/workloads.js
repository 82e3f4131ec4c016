import { download } from '../api.js';
import { h } from '../dom.js';
import { moment, number, reason, since, words } from '../format.js';
import { choice, empty, filter, heading, none, pager, queueLink, rowLink, search, stateBadge, table, workloadLink } from '../parts.js';
import { address, link } from '../route.js';

const columns = [
  { title: 'Workload', class: 'name', sort: 'name', cell: (w) => rowLink(workloadLink(w.namespace, w.podGroup), w.name, `${w.kind} in ${w.namespace}`) },
  { title: 'State', sort: 'state', cell: (w) => stateBadge(w.state) },
  { title: 'Why', class: 'why minor', cell: (w) => (w.reason ? [reason(w.reason), h('small', { title: w.message }, w.message)] : none()) },
  { title: 'Queue', class: 'minor', sort: 'queue', cell: (w) => queueLink(w.queue) },
  { title: 'Priority', class: 'number minor', sort: 'priority', cell: (w) => number(w.priority) },
  { title: 'Pods', class: 'number minor', cell: (w) => `${number(w.pods.placed)} / ${number(w.pods.placed + w.pods.waiting)}` },
  { title: 'GPUs', class: 'number', sort: 'gpus', cell: (w) => number(w.requested.gpu) },
  { title: 'Age', class: 'number minor', sort: 'age', cell: (w) => h('span', { title: moment(w.created) }, since(w.created)) },
];

export function workloads(data, query) {
  const tally = (n) => h('span.tally', number(n));
  const states = data.states.filter(({ state, count }) => count || state === query.state || ['Pending', 'Running'].includes(state));
  const all = states.reduce((sum, { count }) => sum + count, 0);
  const save = () => download(address(['workloads.csv'], query), 'workloads.csv').catch((error) => alert(error.message));
  return [
    heading('Workloads', data.limited && 'Those of the namespaces in which you may list pods.',
      h('button', { onclick: save }, 'Download CSV')),
    h('div.tools',
      search('Search workloads', query),
      choice('State', 'state', query.state, [['', 'All', tally(all)], ...states.map(({ state, count }) => [state, words(state), tally(count)])]),
      filter('All queues', 'queue', query, data.queues),
      filter('All namespaces', 'namespace', query, data.namespaces),
      filter('All pools', 'pool', query, data.pools)),
    h('section.card', data.items.length ? [table(columns, data.items, query.sort || 'state'), pager(data)] : nothing(data)),
  ];
}

const nothing = ({ namespaces }) =>
  namespaces.length
    ? empty('No workload matches', h('a', { href: link(['workloads']) }, 'Clear the filters'))
    : empty('No workloads yet', 'Start one with ', h('code', 'allot submit'), ', or give a pod ', h('code', 'schedulerName: allot'), '.');
