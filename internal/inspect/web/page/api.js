// The token lives in this tab alone and is sent only in a header, so no other site can ride on it.
const tokenKey = 'allot.token';

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** Takes the token out of a link that Allot printed, so that it stays in no bookmark or copied address. */
export function acceptInvitation() {
  const [, invitation] = location.hash.match(/^#token=([\w-]+)$/) ?? [];
  if (!invitation) return;
  token.set(invitation);
  history.replaceState(null, '', '#/');
}

/** Fetches api/ADDRESS. A refusal is thrown with its status and the server's words. */
export async function request(address, signal) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(`api/${address}`, { headers, signal });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw Object.assign(new Error(body.message ?? response.statusText), { status: response.status });
}

/** Saves api/ADDRESS as a file. A plain link could not carry the token. */
export async function download(address, name) {
  const anchor = document.createElement('a');
  anchor.href = URL.createObjectURL(await (await request(address)).blob());
  anchor.download = name;
  anchor.click();
  URL.revokeObjectURL(anchor.href);
}
