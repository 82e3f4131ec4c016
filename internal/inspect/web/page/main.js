import { acceptInvitation, request, token } from './api.js';
import { h, show } from './dom.js';
import { listenForKeys } from './keys.js';
import { empty, useColours } from './parts.js';
import { address, link, route } from './route.js';
import { budgets } from './views/budgets.js';
import { node } from './views/node.js';
import { nodes } from './views/nodes.js';
import { overview } from './views/overview.js';
import { queues } from './views/queues.js';
import { signIn } from './views/signin.js';
import { workload } from './views/workload.js';
import { workloads } from './views/workloads.js';

// A view is chosen by the first word of the path and the number of words, and is drawn from api/PATH.
const views = {
  'overview 1': overview,
  'workloads 1': workloads,
  'workloads 3': workload,
  'queues 1': queues,
  'budgets 1': budgets,
  'nodes 1': nodes,
  'nodes 2': node,
};

const retryAfter = 2000;
const main = document.querySelector('main');
let following = new AbortController();
let shown; // the path whose view is on the page
let redraw = () => {};

/** Shows the view that the address names, and keeps it current while the tab can be seen. */
async function follow() {
  following.abort();
  const { signal } = (following = new AbortController());
  acceptInvitation();
  if (document.hidden) return;

  const { path, query } = route();
  if (!path.length) path.push('overview');
  markTab(path);
  const view = views[`${path[0]} ${path.length}`];
  if (!view) return put('', () => empty('There is no such page', h('a', { href: link([]) }, 'Go to the overview')));

  // Given the version that we have, the server answers once it has a newer one.
  for (let after = ''; !signal.aborted; ) {
    try {
      const answer = await (await request(address(path, { ...query, after }), signal)).json();
      after = answer.version;
      useColours(answer.queues);
      showSession('Live', answer);
      put(address(path), () => view(answer.data, query));
    } catch (error) {
      if (signal.aborted || !report(error, address(path))) return;
      after = '';
      await new Promise((resolve) => setTimeout(resolve, retryAfter));
    }
  }
}

/** Says what went wrong, and returns whether to try again. */
function report(error, path) {
  if (error.status === 401 || error.status === 403) {
    const problem = token.get() && error.message;
    token.forget();
    show(document.getElementById('session'));
    put('sign in', () => signIn(problem, follow));
    return false;
  }
  if (error.status === 400 || error.status === 404) {
    put('', () => empty(error.message, h('a', { href: link(route().path.slice(0, 1)) }, 'Back to the list')));
    return error.status === 404; // it may yet be created
  }
  showSession('Reconnecting');
  if (shown !== path) put('', () => empty('Waiting for Allot', error.status ? error.message : 'It cannot be reached.'));
  return true;
}

function put(path, draw) {
  const moved = shown !== path;
  if (moved) main.replaceChildren();
  redraw = () => show(main, draw());
  redraw();
  if (moved) {
    scrollTo(0, 0);
    (main.querySelector('[autofocus]') ?? main).focus({ preventScroll: true });
  }
  shown = path;
  document.title = `${main.querySelector('h1, h2').textContent} · Allot`;
}

function markTab([first]) {
  for (const tab of document.querySelectorAll('nav[aria-label=Views] a')) {
    tab.ariaCurrent = (tab.hash.slice(2) || 'overview') === first ? 'page' : null;
  }
}

function showSession(state, { user, limited } = {}) {
  const signOut = () => {
    token.forget();
    follow();
  };
  show(
    document.getElementById('session'),
    h('span.pulse', { class: state.toLowerCase(), role: 'status' }, state),
    user && h('span.user', { title: limited ? `${user} sees the workloads of some namespaces` : user }, user.split(':').pop()),
    user && h('button', { onclick: signOut }, 'Sign out'),
  );
}

listenForKeys();
addEventListener('hashchange', follow);
document.addEventListener('visibilitychange', follow);
setInterval(() => document.hidden || redraw(), 5000); // ages move on by themselves
follow();
