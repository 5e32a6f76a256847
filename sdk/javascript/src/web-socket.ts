// Opens a WebSocket that can be dropped even if the other end is silent.
//
// Node's waits for ever for the answer to its close, and keeps the process alive meanwhile. It has
// no `terminate`, but its dispatcher, which it documents as an option, sees the TCP socket.

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const CLOSE_MS = 1000;

export function openWebSocket(url: string): [socket: WebSocket, drop: () => void] {
  const Opener: any = WebSocket; // In Node, its first use also sets the dispatcher.
  const inner = (globalThis as any)[DISPATCHER];
  let tcp: { destroy?(): void } | undefined;

  function dispatch(options: unknown, handler: any): boolean {
    for (const name of ["onUpgrade", "onRequestUpgrade"].filter((each) => handler[each])) {
      const original = handler[name];
      handler[name] = function (...given: any[]) {
        tcp = given.at(-1);
        return original.apply(this, given);
      };
    }
    return inner.dispatch(options, handler);
  }

  const isNodes = inner && !Opener.prototype.terminate; // The ws package's has that, and times out.
  const socket: WebSocket = isNodes
    ? new Opener(url, { dispatcher: { dispatch } })
    : new Opener(url);
  const drop = () => {
    socket.onopen = socket.onmessage = socket.onerror = socket.onclose = () => {};
    socket.close();
    if (tcp) (setTimeout(() => tcp?.destroy?.(), CLOSE_MS) as any).unref?.();
  };
  return [socket, drop];
}
