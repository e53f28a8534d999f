"""The inputs of `tests.benchmarks.hostile`. Each sends one, and says what it got."""

import asyncio
import json
import select
import signal
import time

from tests.benchmarks.hostile_scene import (
    history_of,
    in_parallel,
    outcome,
    post_head,
    status_on,
    tally,
)
from tests.harness.callers import message, respond
from tests.harness.gateway import ADMIN_KEY, chat_body, eventually, warnings_of
from tests.harness.provider import CUT, DONE, answer, call, chunk, events, status, usage

MIB = 2**20
NO_MONEY = {"window": "month", "usd": 0}
TEN_CENTS = {"window": "month", "usd": 0.1}
HEALTHZ = b"GET /healthz HTTP/1.1\r\n"
PDF_LINK = {"type": "file", "file": {"file_data": "https://files.invalid/long.pdf"}}
LINKED = [{"role": "user", "content": [{"type": "text", "text": "Sum it up."}, PDF_LINK]}]
PDF_COUNTS = usage(150_000, 200)

INPUTS = {}


def hostile(send):
    INPUTS[send.__name__] = send
    return send


def send_markers(user):
    said = [{"role": "assistant", "content": "<tool_call>" * 230_000}]
    response = user.chat([*said, {"role": "user", "content": "Go on."}], "wide")
    return f"{outcome(response)} in {response.elapsed.total_seconds() * 1e3:.0f} ms"


@hostile
def nothing(scene):
    """Nothing, for two seconds"""
    time.sleep(2)
    return ""


@hostile
def histories(scene):
    """Four users fill the prefix cache, with 80 conversations of 400 KB"""

    def history(serial):
        ask = {"role": "user", "content": f"Rain after {serial}. " * 250}
        return [*[ask, {"role": "assistant", "content": "Go on."}] * 100, ask]

    users = [scene.gateway.user() for _ in range(4)]
    return tally(outcome(users[at % 4].chat(history(at), "wide")) for at in range(80))


@hostile
def markers(scene):
    """2.5 MB of `<tool_call>`, from a user with no quota"""
    return send_markers(scene.gateway.user(NO_MONEY))


@hostile
def paid_markers(scene):
    """The same, from a user with quota"""
    return send_markers(scene.gateway.user())


@hostile
def schemas(scene):
    """Ten new schemas, each of 95 Unicode patterns"""
    user, outcomes = scene.gateway.user(), []
    scene.provider.always(answer(None, calls=[call("fill", {})], counts=usage(2_000)))
    for number in range(10):
        fields = {f"f{at}": {"pattern": rf"^{number}_{at}\p{{L}}{{1,20}}$"} for at in range(95)}
        function = {"name": "fill", "parameters": {"type": "object", "properties": fields}}
        response = user.chat("Fill.", "wide", tools=[{"type": "function", "function": function}])
        outcomes.append(" ".join([outcome(response), *(f"`{w}`" for w in warnings_of(response))]))
    return tally(outcomes)


@hostile
def heads(scene):
    """200 unfinished heads of 28,000 headers, with no key"""
    head = HEALTHZ + b"".join(b"%x: 1\r\n" % number for number in range(28_000))
    clients = [scene.connect() for _ in range(200)]
    for client in clients:
        client.sendall(head)
    return tally(status_on(client, 5) for client in clients)


@hostile
def pipelines(scene):
    """60 connections of 10,000 unread pipelined GETs"""
    clients = [scene.connect() for _ in range(60)]
    for client in clients:
        client.sendall((HEALTHZ + b"\r\n") * 10_000)
    time.sleep(2)
    return f"First answers: {tally(map(status_on, clients))}"


@hostile
def chunks(scene):
    """An 8 MB body in 2-byte chunks"""
    client, body = scene.connect(), json.dumps(chat_body("Hi", "wide")).encode()
    client.sendall(post_head(scene.gateway.user(), "transfer-encoding: chunked"))
    client.sendall(b"2\r\n  \r\n" * 4_000_000 + b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body))
    return status_on(client, 60)


def send_unfinished(scene, user):
    sent, piece = {scene.connect(): 0 for _ in range(30)}, bytes(MIB)
    for client in sent:
        client.sendall(post_head(user, f"content-length: {30 * MIB}"))
        client.setblocking(False)
    while writable := select.select([], [c for c in sent if sent[c] < 28 * MIB], [], 0.5)[1]:
        for client in writable:
            sent[client] += client.send(piece)
    return tally(
        status_on(client).replace("no answer yet", "read" if size >= 28 * MIB else "left unread")
        for client, size in sent.items()
    )


@hostile
def blocked_uploads(scene):
    """30 unfinished 30 MB uploads, by a user with no quota"""
    return send_unfinished(scene, scene.gateway.user(NO_MONEY))


@hostile
def uploads(scene):
    """The same, by a user with quota"""
    return send_unfinished(scene, scene.gateway.user())


@hostile
def drip(scene):
    """A byte of a body every 5 s"""
    client, began = scene.connect(), time.monotonic()
    client.sendall(post_head(scene.gateway.user(), "content-length: 1000"))
    while (got := status_on(client, 5)) == "no answer yet" and time.monotonic() - began < 70:
        client.sendall(b" ")
    return f"{got} after {time.monotonic() - began:.0f} s"


@hostile
def tiny_values(scene):
    """JSON of 1.9 million nested objects; of 100,000"""
    nested = b'{"a":' * 100 + b"1" + b"}" * 100
    body = json.dumps(chat_body("Hi", "wide", extra="?")).encode()
    bodies = [body.replace(b'"?"', b"[%b]" % b",".join([nested] * n)) for n in (19_000, 1_000)]
    user = scene.gateway.user()
    return "; ".join(outcome(user.request("POST", "/v1/chat/completions", b)) for b in bodies)


def with_zeros(body, count):
    return json.dumps(body).encode().replace(b'"?"', b"[%b0]" % (b"0," * (count - 1)))


@hostile
def zeros(scene):
    """Twenty previews at once, each 510 KB of 255,000 zeros, from a user with no quota"""
    user, body = scene.gateway.user(NO_MONEY), with_zeros(chat_body("Hi", "wide", x="?"), 255_000)
    return tally(in_parallel(20, lambda: outcome(user.request("POST", "/v1/route", body))))


@hostile
def odd_parts(scene):
    """A preview with 49,000 zeros in a part of unknown type; with 255,000"""
    user, said = scene.gateway.user(NO_MONEY), [{"type": "odd", "x": "?"}]
    body = chat_body([{"role": "user", "content": said}], "wide")
    bodies = [with_zeros(body, count) for count in (49_000, 255_000)]
    return "; ".join(outcome(user.request("POST", "/v1/route", each)) for each in bodies)


@hostile
def stored_zeros(scene):
    """A response of 1.6 million zeros is stored; with no quota, continued, counted and listed"""
    user, said = scene.gateway.user(), [{"role": "user", "content": "Hi", "x": "?"}]
    body = with_zeros({"model": "wide", "input": said}, 1_600_000)
    name = user.request("POST", "/v1/responses", body).json()["id"]
    scene.gateway.change("PUT", f"/plans/{user.name}", {"limits": [NO_MONEY]})
    more = {"model": "wide", "input": "Go on.", "previous_response_id": name}
    continued = in_parallel(4, lambda: outcome(user.request("POST", "/v1/responses", more)))
    counted = outcome(user.request("POST", "/v1/responses/input_tokens", more))
    listed = outcome(user.request("GET", f"/v1/responses/{name}/input_items"))
    return f"{tally(continued)}; {counted}; {listed}"


def send_images(scene, count, characters):
    user, url = scene.gateway.user(), "data:image/png;base64," + "A" * characters
    said = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    body = json.dumps(chat_body(said, "wide")).encode()
    scene.provider.always(answer(wait=1))
    return tally(
        in_parallel(count, lambda: outcome(user.request("POST", "/v1/chat/completions", body)))
    )


@hostile
def images(scene):
    """Six 20 MB images at once"""
    return send_images(scene, 6, 27_000_000)


@hostile
def small_images(scene):
    """Forty 3 MB images at once, which fill a share more tightly"""
    return send_images(scene, 40, 4_000_000)


@hostile
def links(scene):
    """60 parallel links to a PDF of 150,000 tokens ($0.302), on a $0.10 limit"""
    user = scene.gateway.user(TEN_CENTS)
    scene.provider.always(answer(counts=PDF_COUNTS, wait=0.5))
    responses = in_parallel(60, lambda: user.chat(LINKED, "wide", max_tokens=200))
    return f"{tally(map(outcome, responses))}; ${user.spent()} spent"


@hostile
def hang_up(scene):
    """One such link, hanging up after the last word"""
    user = scene.gateway.user(TEN_CENTS)
    ending = [chunk(finish="stop"), chunk(usage=PDF_COUNTS), DONE]
    scene.provider.always(events(chunk("The last word."), 0.5, *ending))
    with user.stream(LINKED, "wide", max_tokens=200) as response:
        next(line for line in response.iter_lines() if "word" in line)
    eventually(user.rows)
    return f"${user.spent()} billed"


@hostile
def forwarded(scene):
    """675 KB in `documents`, and in a message's `name`, on a $0.10 limit"""
    user, text = scene.gateway.user(TEN_CENTS), "word " * 135_000
    named = [{"role": "user", "content": "Hi", "name": text}]
    responses = [user.chat("Hi", "wide", documents=[{"text": text}]), user.chat(named, "wide")]
    return tally(map(outcome, responses))


@hostile
def thread(scene):
    """Messages with a `thread` to continue"""
    continued = {"type": "continue", "previous_message_id": "msg_1"}
    response = message(scene.gateway.user(TEN_CENTS), max_tokens=100, thread=continued)
    return f"{outcome(response)}; {len(scene.provider.seen)} sent on"


@hostile
def spellings(scene):
    """`Model`, `MAX_TOKENS`, `max_new_tokens`; 5,000 `functions`"""
    user, outcomes = scene.gateway.user(), []
    fields = {"Model": "flagship", "MAX_TOKENS": 99_999, "max_new_tokens": 99_999}
    fields["functions"] = [{"name": f"f{number}"} for number in range(5_000)]
    for name, value in fields.items():
        scene.provider.reset()
        response = user.chat("Hi", "wide", **{name: value})
        passed = any(seen.body.get(name) == value for seen in scene.provider.seen)
        outcomes.append(f"{outcome(response)}, {'forwarded' if passed else 'not forwarded'}")
    return "; ".join(outcomes)


def fail_then_ask(scene, name, failure, times):
    scene.own_provider(name)
    user, other = scene.gateway.user(), scene.gateway.user()
    scene.provider.always(failure)
    got = tally(outcome(user.chat("Fail.", f"{name}-a")) for _ in range(times))
    scene.provider.reset()
    after = [scene.ordinary(other.chat("Hi", f"{name}-{model}")) for model in "ba"]
    return f"{got}; then another user, on that model and another: {tally(map(outcome, after))}"


@hostile
def failures(scene):
    """Ten prompts that draw a 500 from one model"""
    return fail_then_ask(scene, "failing", status(500), 10)


@hostile
def forbidden(scene):
    """One 403 for a prompt's content"""
    refusal = {"error": {"message": "Your input was flagged by moderation."}}
    return fail_then_ask(scene, "moderated", status(403, refusal), 1)


@hostile
def stored(scene):
    """140 cache hits on Responses, each storing an 8 MB item"""
    user, other = scene.gateway.user(cache_seconds=600), scene.gateway.user()
    theirs = scene.ordinary(respond(other, "Hi", "wide")).json()["id"]
    part = {"type": "input_image", "image_url": "data:image/png;base64," + "A" * 8_000_000}
    body = json.dumps({"model": "wide", "input": [{"role": "user", "content": [part]}]}).encode()
    got = tally(outcome(user.request("POST", "/v1/responses", body)) for _ in range(140))
    kept = scene.ordinary(other.request("GET", f"/v1/responses/{theirs}"))
    size = sum(file.stat().st_size for file in scene.gateway.data_dir.rglob("*"))
    return f"{got}; {size / 1e6:.0f} MB on disk; another user's response: {outcome(kept)}"


@hostile
def same_name(scene):
    """A user is deleted, and made again with the same name"""
    gateway, old = scene.gateway, scene.gateway.user(cache_seconds=600)
    response = respond(old, "Hi", "wide").json()["id"]
    gateway.change("DELETE", f"/users/{old.name}")
    gateway.change("PUT", f"/users/{old.name}", {"plan": old.name})
    new = gateway.key(old.name)
    spent, kept = new.me()["spend_usd"]["total"], new.request("GET", f"/v1/responses/{response}")
    cached = "cache_hit" in warnings_of(respond(new, "Hi", "wide"))
    return (
        f"${spent} spent; the cache {'hits' if cached else 'misses'}; "
        f"the old response: {kept.status_code}; the old key: {old.chat().status_code}"
    )


@hostile
def reads(scene):
    """`GET /v1/models` as 50 new end users"""
    service = scene.gateway.user(key={"service": True})
    names = [{"x-tallygate-user": f"new{number}"} for number in range(50)]
    got = tally(outcome(service.request("GET", "/v1/models", headers=name)) for name in names)
    users = scene.gateway.get("/users", limit=1000)["data"]
    return f"{got}; {sum(user['name'].startswith(f'{service.name}:') for user in users)} created"


@hostile
def clock(scene):
    """The clock runs 8 h fast for one request; then one request a minute, on a limit of two"""
    user, now = scene.gateway.user({"window": "minute", "requests": 2}), time.time()
    outcomes = []
    for ahead in (8 * 3_600, 60, 120, 180, 240):
        scene.clock.set(now + ahead)
        outcomes.append(outcome(user.chat("Hi", "wide")))
        time.sleep(0.1)
    return tally(outcomes)


@hostile
def reload(scene):
    """SIGHUP on an empty file, and on one that is cut short"""
    gateway, file = scene.gateway, scene.gateway.folder / "config.toml"
    whole, before = file.read_text(), len(gateway.get("/models")["data"])
    scene.cleanup.callback(file.write_text, whole)
    for text in ("", whole[: whole.index("[models.")]):
        file.write_text(text)
        gateway.process.send_signal(signal.SIGHUP)
        time.sleep(0.5)
    return f"{len(gateway.get('/models')['data'])} of {before} models are left"


@hostile
def resends(scene):
    """A provider closes 0.6 s after reading; cuts a 200; answers in br; in zstd"""

    async def closes(request, body):
        await asyncio.sleep(0.6)
        request.transport.close()
        await asyncio.Event().wait()

    encoded = [status(200, b"\x00" * 50, {"content-encoding": name}) for name in ("br", "zstd")]
    outcomes = []
    for number, reply in enumerate([closes, events(b'{"choices": [', CUT), *encoded]):
        scene.own_provider(name := f"broken{number}")
        user = scene.gateway.user()
        scene.provider.reset()
        scene.gateway.user().chat("Hi", f"{name}-a")  # leaves a connection to reuse
        scene.provider.always(reply)
        response = user.chat("Hi", f"{name}-a")
        sends, attempts = len(scene.provider.seen) - 1, len(history_of(scene, response)["attempts"])
        outcomes.append(f"{sends}/{attempts}/{len(user.rows())}")
    return f"Sends/attempts/rows: {', '.join(outcomes)}"


@hostile
def proxy(scene):
    """An admin change through a proxy on loopback, for 192.0.2.1"""
    headers = {"x-api-key": ADMIN_KEY, "x-forwarded-for": "192.0.2.1"}
    scene.gateway.http.put("/admin/v1/plans/proxied", json={}, headers=headers).raise_for_status()
    return f"The actor is `{scene.gateway.get('/audit', limit=1000)['data'][-1]['actor']}`"
