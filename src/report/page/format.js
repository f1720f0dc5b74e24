// Figures as the text report spells them. null is what the source could not tell.

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });

export function bytes(amount) {
  if (amount === null) return "?";
  let value = amount;
  let unit = 0;
  for (; Math.abs(value) >= 999.5 && unit + 1 < BYTE_UNITS.length; unit++) value /= 1024;
  return `${value.toFixed(unit && Math.abs(value) < 9.95 ? 1 : 0)} ${BYTE_UNITS[unit]}`;
}

export function count(amount) {
  return amount === null ? "?" : grouped.format(amount);
}

export function counted(amount, noun) {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

export function signed(format, change) {
  return `${change > 0 ? "+" : ""}${format(change)}`;
}

export function percent(part, whole) {
  const share = whole > 0 ? (100 * part) / whole : 0;
  if (share >= 99.5 && share < 100) return ">99%";
  return share > 0 && share < 0.5 ? "<1%" : `${share.toFixed(0)}%`;
}

export function duration(seconds) {
  if (seconds > 0 && seconds < 0.0995) return `${(seconds * 1000).toFixed(0)} ms`;
  if (seconds < 120) return `${Number(seconds.toPrecision(seconds < 99.5 ? 2 : 3))} s`;
  if (seconds < 2 * 3600) return `${(seconds / 60).toFixed(0)} min`;
  if (seconds < 48 * 3600) return `${Number((seconds / 3600).toPrecision(2))} h`;
  return `${(seconds / 86400).toFixed(0)} days`;
}

export function joined(separator, ...phrases) {
  return phrases.flat().filter(Boolean).join(separator);
}

// "list of 1,000"
export function kindOf(row) {
  const bound = row.capacity > 0 && (row.length >= row.capacity ? "(full)" : `(max ${count(row.capacity)})`);
  return joined(" ", row.type, row.length !== null && `of ${count(row.length)}`, bound);
}
