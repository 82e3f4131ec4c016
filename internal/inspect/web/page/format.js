const decimal = new Intl.NumberFormat('en', { maximumFractionDigits: 2 });

export const number = (n) => decimal.format(n ?? 0);

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const percent = (part, whole) => `${whole > 0 ? Math.round((100 * part) / whole) : 0}%`;

export function bytes(n) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return n ? `${number(Math.round((10 * n) / 1024 ** power) / 10)} ${units[power]}` : '0';
}

/** Writes a length of time in its two largest units, such as 3h 20m. */
export function duration(seconds) {
  const s = Math.max(0, Math.round(seconds));
  const two = (a, unitA, b, unitB) => Math.floor(a) + unitA + (b >= 1 ? ` ${Math.floor(b)}${unitB}` : '');
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m`;
  if (s < 86400) return two(s / 3600, 'h', (s % 3600) / 60, 'm');
  return two(s / 86400, 'd', (s % 86400) / 3600, 'h');
}

export const since = (time) => duration((Date.now() - new Date(time)) / 1000);

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });

/** Turns OverLimit into "Over limit". */
export const words = (code) => code.replace(/([a-z])([A-Z])(?=[a-z])/g, (_, a, b) => `${a} ${b.toLowerCase()}`);

// KAI's code for every kind of misfit would read as a fault of the scheduler.
const reasons = { PodSchedulingErrors: 'Does not fit', Pipelined: 'Room is being cleared', NonPreemptibleOverQuota: 'Non-preemptible over quota' };

export const reason = (code) => (Object.hasOwn(reasons, code) ? reasons[code] : words(code));

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
