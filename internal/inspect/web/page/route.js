// Everything that chooses what is shown is in the address, after the #, so that
// any view can be linked to and the page works under any prefix of a proxy.

/** Returns where we are: #/workloads/team/train?x=1 has the path ['workloads', 'team', 'train']. */
export function route() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { path: path.split('/').filter(Boolean).map(decode), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

/** Joins a path and a query, leaving out empty values. */
export function address(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return path.map(encodeURIComponent).join('/') + (search && `?${search}`);
}

export const link = (path, query) => `#/${address(path, query)}`;

/** Links to this view with some of its query changed. Any change but the page's starts at the first page. */
export function refined(changes) {
  const { path, query } = route();
  return link(path, { ...query, page: '', ...changes });
}

/** Goes there without adding to the browser's history, as befits each letter of a search. */
export const refine = (changes) => location.replace(refined(changes));
