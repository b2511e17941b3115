// Loads a library's script or style sheet once, on demand.
const promisesByUrl = new Map();

export function loadLibrary(url) {
  if (!promisesByUrl.has(url)) {
    const [tag, attributes] = url.endsWith(".css") ? ["link", { rel: "stylesheet", href: url }] : ["script", { src: url }];
    const append = (onload, onerror) => document.head.append(Object.assign(document.createElement(tag), attributes, { onload, onerror }));
    promisesByUrl.set(url, new Promise(append));
  }
  return promisesByUrl.get(url);
}
