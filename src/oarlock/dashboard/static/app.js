// The address decides the view: `#/?q=llm&sort=name` is the list, `#/job/ID?replica=…` one job, and
// `#/group/ID?number=…` a group.

import { showGroup } from "./group.js";
import { showJob } from "./job.js";
import { showList } from "./list.js";

const main = document.querySelector("main");
let leaving = new AbortController();

function route() {
  const token = location.hash.match(/^#token=([\w-]+)$/);
  if (token) {
    // It is kept for this port alone, and is worthless once the process has ended.
    localStorage.setItem("token", token[1]);
    history.replaceState(null, "", "#/");
  }
  const [path, query] = location.hash.slice(1).split("?");
  const params = new URLSearchParams(query);
  const view = {
    main,
    params,
    /** Keeps a choice in the address. */
    remember(name, value) {
      if (value) params.set(name, value);
      else params.delete(name);
      history.replaceState(null, "", `#${path || "/"}${params.size ? `?${params}` : ""}`);
    },
  };
  leaving.abort();
  leaving = new AbortController();
  if (path.startsWith("/job/")) showJob(view, decoded(path.slice(5)), leaving.signal);
  else if (path.startsWith("/group/")) showGroup(view, decoded(path.slice(7)), leaving.signal);
  else showList(view, leaving.signal);
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // The server then says that there is no such thing.
  }
}

addEventListener("hashchange", () => {
  route();
  main.focus();
});
route();
