// Signing in and out. Each sign-in has elements, calls and storage of its own, and signing out discards all three.

import { fill, partsOf } from "./elements.js";
import { Service } from "./service.js";
import { openWorkspace } from "./workspace.js";

const part = partsOf(document);
let session = new AbortController();

function discard() {
  session.abort();
  session = new AbortController();
  fill(part.signedIn);
  fill(part.who);
}

function signOut(reason) {
  discard();
  sessionStorage.clear();
  part.leave.hidden = part.waiting.hidden = true;
  part.door.hidden = false;
  fill(part.doorProblem, reason);
  part.token.focus();
}

async function signIn() {
  discard();
  part.door.hidden = part.retry.hidden = true;
  part.leave.hidden = part.waiting.hidden = false;
  fill(part.waitingWords, "Signing in…");
  const service = new Service(sessionStorage.getItem("token"), session.signal, signOut);
  try {
    const [schema, budget] = await Promise.all([service.json("schema"), service.json("budget")]);
    fill(part.signedIn, part.workspace.content.cloneNode(true));
    fill(part.who, budget.analyst.name);
    part.waiting.hidden = true;
    openWorkspace({ part: partsOf(part.signedIn), service, signal: session.signal, schema, budget });
  } catch (error) {
    // Only the service's word on the token signs anyone out.
    fill(part.waitingWords, `${error.message} You are still signed in.`);
    part.waiting.hidden = part.retry.hidden = false;
    part.retry.focus();
  }
}

part.door.onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", part.token.value.replace(/[^!-~]/g, ""));
  part.door.reset();
  signIn();
};
part.retry.onclick = signIn;
part.leave.onclick = () => signOut();

if (sessionStorage.getItem("token")) signIn();
else signOut();
