// Calls to the service, for one sign-in. Addresses are relative, so that a proxy may put the page under any path.

const RETRIES = 5;
const LONGEST_WAIT = 5; // seconds
const UNREACHABLE = "The service cannot be reached. Once it can, your releases show any charge.";

export class Refusal extends Error {
  constructor(failure) {
    super(failure.error);
    this.failure = failure;
    this.kind = failure.kind;
  }
}

// A JavaScript number would round a long whole one, such as a key.
function exactly(_, value, context) {
  const long = Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source);
  return long ? BigInt(context.source) : value;
}

// A proxy's failure is not in the service's form.
async function failureOf(response) {
  const failure = await response.json().catch(() => null);
  if (failure?.kind && failure.error) return failure;
  return { kind: "unavailable", error: `${UNREACHABLE} (Status ${response.status}.)` };
}

export class Service {
  #token;
  #signal;
  #onBadToken;

  // Once `signal` is aborted, no call ever returns or throws. So nothing that was waiting can reach the next sign-in.
  constructor(token, signal, onBadToken) {
    this.#token = token;
    this.#signal = signal;
    this.#onBadToken = onBadToken;
  }

  // The service sends Retry-After only where nothing was charged, as while it loads changed tables.
  async #send(path, body, retries = RETRIES) {
    const response = await fetch(`v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${this.#token}` },
      body: body && JSON.stringify(body),
      signal: this.#signal,
    });
    const seconds = Number(response.headers.get("Retry-After"));
    if (!retries || !(seconds > 0 && seconds <= LONGEST_WAIT)) return response;
    await new Promise((done) => setTimeout(done, 1000 * seconds));
    return this.#send(path, body, retries - 1);
  }

  async #call(path, body, read) {
    let answer, failure;
    try {
      const response = await this.#send(path, body);
      if (response.ok) answer = await read(response);
      else failure = await failureOf(response);
    } catch {
      failure = { kind: "unavailable", error: UNREACHABLE };
    }
    if (failure?.kind === "token" && !this.#signal.aborted) this.#onBadToken(failure.error);
    if (this.#signal.aborted) return new Promise(() => {});
    if (failure) throw new Refusal(failure);
    return answer;
  }

  json(path, body) {
    return this.#call(path, body, async (response) => JSON.parse(await response.text(), exactly));
  }

  text(path) {
    return this.#call(path, undefined, (response) => response.text());
  }

  file(path, body) {
    return this.#call(path, body, async (response) => {
      const name = response.headers.get("Content-Disposition").match(/filename="([^"]+)"/)[1];
      return new File([await response.blob()], name, { type: response.headers.get("Content-Type") });
    });
  }
}
