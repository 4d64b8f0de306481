// asv's pages fetch their data, which a browser refuses to a page opened from a file. Answer them
// from data.js instead.
$.ajaxTransport("+json", (request) => ({
  send(headers, complete) {
    const text = siteFiles[decodeURIComponent(request.url.split("?")[0])];
    setTimeout(() => complete(text === undefined ? 404 : 200, "", { text }));
  },
  abort() {},
}));
