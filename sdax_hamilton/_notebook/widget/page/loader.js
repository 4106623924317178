// anywidget loads one module, from a blob, where a relative import has no folder to look in.
// So Python sends every module's text along with this one, and each becomes a blob of its own.

export async function load(sources) {
  const urls = new Map();
  const urlOf = (name) => {
    if (!urls.has(name)) {
      const linked = sources[name].replace(
        /from "\.\/(.+?)"/g,
        (_, other) => `from "${urlOf(other)}"`,
      );
      urls.set(name, URL.createObjectURL(new Blob([linked], { type: "text/javascript" })));
    }
    return urls.get(name);
  };
  try {
    return await import(urlOf("explorer.js"));
  } finally {
    for (const url of urls.values()) URL.revokeObjectURL(url);
  }
}
