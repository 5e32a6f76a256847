const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const CLOSE_MS = 1000;
export function openWebSocket(url) {
    const Opener = WebSocket;
    const inner = globalThis[DISPATCHER];
    let tcp;
    function dispatch(options, handler) {
        for (const name of ["onUpgrade", "onRequestUpgrade"].filter((each) => handler[each])) {
            const original = handler[name];
            handler[name] = function (...given) {
                tcp = given.at(-1);
                return original.apply(this, given);
            };
        }
        return inner.dispatch(options, handler);
    }
    const isNodes = inner && !Opener.prototype.terminate;
    const socket = isNodes
        ? new Opener(url, { dispatcher: { dispatch } })
        : new Opener(url);
    const drop = () => {
        socket.onopen = socket.onmessage = socket.onerror = socket.onclose = () => { };
        socket.close();
        if (tcp)
            setTimeout(() => tcp?.destroy?.(), CLOSE_MS).unref?.();
    };
    return [socket, drop];
}
