// What the page keeps in the browser. If that is refused, it is kept until the page is closed.

const unsaved = new Map();

export function recall(key) {
  try {
    return unsaved.has(key) ? unsaved.get(key) : JSON.parse(localStorage.getItem(`berth ${key}`));
  } catch {
    return null;
  }
}

// remember forgets the key for a value of null.
export function remember(key, value) {
  try {
    if (value === null) localStorage.removeItem(`berth ${key}`);
    else localStorage.setItem(`berth ${key}`, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.set(key, value);
  }
}

addEventListener("beforeunload", (event) => {
  if ([...unsaved.values()].some(Array.isArray)) event.preventDefault();
});
