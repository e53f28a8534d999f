"""Random steps, each taken on real processes and on the reference."""

import random
import signal
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal

from tests.harness.gateway import User, error_of, eventually
from tests.harness.provider import answer, chunk, events, usage
from tests.harness.stores import is_ready
from tests.model import comparing
from tests.model.reference import PACK_WINDOWS, PRICES, TIERS, Account, Limit, Pack, Plan

NAMES = ["ada", "bo", "cy", "di", "ed", "flo"]
MOST_INPUT = 20  # the gateway's estimate of the prompt is its own affair, up to this
LEAST_CAP = 16
TYPICAL = {"usd": 1_500_000, "tokens": 250, "requests": 2}  # about one call
MODELS = '[providers.mock]\nbase_url = "$URL"\napi_key = "none"\n' + "".join(
    f'[models.{name}]\nprovider = "mock"\ntier = "{name}"\nmax_output = 4000\n'
    f"price = {{ input = {input / 1000}, output = {output / 1000} }}\n"
    for name, (input, output) in PRICES.items()
)
STEPS = {"call": 50, "slow_call": 6, "buy": 14, "buy_again": 1, "void": 2, "wait": 8, "move": 4}
STEPS |= {"change_plan": 3, "set_limits": 2, "set_anchor": 1, "credit": 1, "disable": 1, "renew": 1}


def written(unit, amount):
    return {unit: f"{Decimal(amount).scaleb(-9):f}" if unit == "usd" else amount}


class Walk:
    def __init__(self, seed, books, clock, nodes, redis):
        self.random, self.books, self.clock = random.Random(seed), books, clock
        self.nodes, self.redis, self.provider = nodes, redis, nodes[0].provider
        self.accounts, self.keys, self.purchases = {}, {}, []
        self.plans_had, self.closed = defaultdict(dict), defaultdict(list)
        self.happened = Counter()
        markups = ["1", "1.0375", "1.5", "0.3333"]
        self.plans = [Plan(f"plan{n}", m, self.some_limits(n)) for n, m in enumerate(markups)]
        for plan, window in zip(self.plans, ("period", "total", "period"), strict=False):
            plan.limits.append(Limit(window, "usd", self.random.randrange(2 * TYPICAL["usd"])))
        for plan in self.plans:
            body = {"markup": plan.markup, "limits": self.specs(plan.limits)}
            self.change("PUT", f"/plans/{plan.name}", body)
        for name in NAMES:
            self.make(name)
            self.move(self.accounts[name])

    def take(self, steps, failures):
        names = self.random.choices(list(STEPS), list(STEPS.values()), k=steps) + failures
        self.random.shuffle(names)
        for at, name in enumerate(names):
            if at == 0 or self.random.random() < 0.4:  # else go on, where things have changed
                account = self.accounts[self.random.choice(NAMES)]
            self.step(name, account)
            self.check(account := self.accounts[account.name])
            if name in failures or at % 50 == 49:
                self.check_all()
        self.check_all()

    def step(self, name, account):
        self.set_clock(self.books.now + 1)
        print(self.books.now, name, [each.name for each in account.chain])
        anchors = {each: each.anchor for each in self.accounts.values()}
        getattr(self, name)(account)
        for each, anchor in anchors.items():
            if each.anchor != anchor:
                each.anchor_changes.add(self.books.now)
        if name in ("move", "set_anchor"):
            # Statements take two such changes as one, if they have not caught up in between.
            self.node.get(f"/users/{account.name}/statements")

    def check(self, account):
        if not any(each.disabled for each in account.chain):
            comparing.check_limits(self.books, account, self.me(self.user(account)))
        comparing.check_packs(self.books, account, self.node)

    def me(self, user):
        """A node answers 503 until it has recovered from the loss of Redis."""
        return eventually(lambda: (me := user.me()).get("period") and me)

    def check_all(self):
        comparing.check_rows(self.books.calls, self.node.rows())
        for each in self.accounts.values():
            self.check(each)
            plans, closed = self.plans_had[each], self.closed[each]
            comparing.check_statements(self.books, each, self.node, plans, closed)

    @property
    def node(self):
        return self.random.choice(self.nodes)

    def user(self, account):
        return User(self.node, account.name, self.keys[account])

    def change(self, method, path, body=None):
        print("  ", method, path, body)
        return self.node.change(method, path, body)

    def set_clock(self, now):
        self.books.pass_time(now, self.accounts.values())
        self.clock.set(now)

    def some_limits(self, count):
        limits = {}
        for _ in range(count):
            window = self.random.choice(["hour", "period", "period", *PACK_WINDOWS])
            unit = self.random.choice(["usd"] * 4 + ["tokens"] * 2 + ["requests"])
            if unit == "requests" and window == "total":  # nothing could ever lift it
                window = "day"
            amount = self.random.randrange(TYPICAL[unit] // 4, 3 * TYPICAL[unit])
            then = self.random.choice(["block", "block", "downgrade"])
            only = self.random.choice([None, None, None, "standard", "flagship"])
            limits[window, unit] = Limit(window, unit, amount, then, only)
        return list(limits.values())

    def specs(self, limits):
        return [
            {"window": limit.window, "then": limit.then}
            | written(limit.unit, limit.amount)
            | ({"tier": limit.only} if limit.only else {})
            for limit in limits
        ]

    def make(self, name):
        account = self.accounts[name] = Account(
            name, self.books.today, self.random.choice(self.plans)
        )
        self.plans_had[account][0] = account.plan.name
        self.change("PUT", f"/users/{name}", {"plan": account.plan.name})
        limits = self.some_limits(self.random.choice([0, 0, 1]))
        account.key_limits = [replace(each, window="day") for each in limits]
        body = {"limits": self.specs(account.key_limits)}
        self.keys[account] = self.change("POST", f"/users/{name}/keys", body)

    def renew(self, account):
        """Another user takes the name."""
        has_members = any(each.parent is account for each in self.accounts.values())
        deleted = self.node.admin("DELETE", f"/users/{account.name}")
        assert deleted.status_code == (409 if has_members else 200), deleted.text
        if not has_members:
            self.make(account.name)

    def move(self, account):
        parent = self.random.choice([None, *self.accounts.values()])
        above = parent.chain if parent else []
        below = (each.chain for each in self.accounts.values() if account in each.chain)
        levels = len(above) + max(chain.index(account) + 1 for chain in below)
        is_allowed = account not in above and levels <= 4
        print("   under", parent and parent.name, is_allowed)
        body = {"parent": parent and parent.name}
        moved = self.node.admin("PATCH", f"/users/{account.name}", body)
        assert moved.status_code == (200 if is_allowed else 400), moved.text
        if is_allowed:
            account.parent = parent

    def change_plan(self, account):
        account.plan = self.random.choice(self.plans)
        self.plans_had[account][self.books.now] = account.plan.name
        self.change("PATCH", f"/users/{account.name}", {"plan": account.plan.name})

    def set_limits(self, account):
        account.limits = self.some_limits(self.random.randrange(3))
        self.change("PATCH", f"/users/{account.name}", {"limits": self.specs(account.limits)})

    def set_anchor(self, account):
        some = date(2030, 12, self.random.choice([1, 15, 29, 30, 31]))
        anchor = account.own_anchor = self.random.choice([None, self.books.today, some, some])
        self.change("PATCH", f"/users/{account.name}", {"anchor": anchor and str(anchor)})

    def disable(self, account):
        for account.disabled in (True, False):
            self.change("PATCH", f"/users/{account.name}", {"disabled": account.disabled})
            self.call(self.random.choice(list(self.accounts.values())))

    def credit(self, account):
        limits = account.plan.limits + account.limits
        if windows := [limit.window for limit in limits if limit.unit == "usd" and not limit.only]:
            window, usd = self.random.choice(windows), self.random.randrange(1, 2 * TYPICAL["usd"])
            account.credits.append((self.books.now, window, usd))
            body = {"id": f"credit{self.books.now}", "window": window} | written("usd", usd)
            self.change("POST", f"/users/{account.name}/credits", body)

    def buy(self, account):
        """Several small packs, so that calls often span them."""
        units = [limit.unit for limit in account.plan.limits + account.limits]
        unit = self.random.choice(["usd", *(unit for unit in units if unit != "requests")])
        for _ in range(self.random.randrange(1, 4)):
            self.buy_one(account, unit, self.random.randrange(1, 2 * TYPICAL[unit]))

    def buy_one(self, account, unit, amount):
        pack = Pack(f"pack{len(self.purchases)}", account, unit, amount)
        body = {"id": pack.id} | written(unit, amount)
        if lasts := self.random.choice([0, 0, 5, 86_400, 20 * 86_400, 90 * 86_400]):
            pack.expires = self.books.now + lasts
            body["expires_at"] = datetime.fromtimestamp(pack.expires, UTC).isoformat()
        account.packs.append(pack)
        self.purchases.append((account, body))
        assert self.change("POST", f"/users/{account.name}/packs", body)["new"]

    def buy_again(self, account):
        if bodies := [body for buyer, body in self.purchases if buyer is account]:
            body = self.random.choice(bodies)
            assert not self.change("POST", f"/users/{account.name}/packs", body)["new"]

    def void(self, account):
        if account.packs:
            pack = self.random.choice(self.books.live(account) or account.packs)
            pack.voided = True
            self.change("DELETE", f"/users/{account.name}/packs/{pack.id}")

    def wait(self, account):
        """Most often until just before something ends, which the next steps then cross."""
        now = self.books.now
        ends = [self.books.window(name, account)[1] for name in ("hour", "day", "day", "period")]
        ends += [pack.expires for pack in self.books.live(account) if pack.expires < now + 10**7]
        ends.append(now + self.random.randrange(self.random.choice([3, 3, 70]) * 86_400))
        self.set_clock(max(now, self.random.choice(ends) - self.random.randrange(4)))

    def models_for(self, account, model, cap):
        """Those that may answer. There are several only if the estimate of the input decides."""
        found = set() if self.books.passed("downgrade", account, model, 0, cap) else {model}
        for limit in self.books.passed("downgrade", account, model, MOST_INPUT, cap):
            found |= self.models_for(account, limit.to, cap)
        return found

    def call(self, account, meanwhile=()):
        books, asked, cap = self.books, self.random.choice(TIERS), self.random.randrange(20, 400)
        tags = sorted(self.random.sample(["api", "beta", "web"], self.random.randrange(3)))
        more = {"max_tokens": cap, "stream": self.random.random() < 0.3, "metadata": {"tags": tags}}
        # Now and then the provider counts far more input than was reserved.
        input = self.random.choice([3, 7, 8, 9, 300])
        share = self.random.choice([1, self.random.random()])
        models, arrived, go_on = self.models_for(account, asked, cap), [], threading.Event()

        async def reply(request, body):
            arrived.append(body)
            counts = usage(input, int(body["max_tokens"] * share) or 1)
            return await answer(counts=counts, wait=go_on)(request, body)

        self.provider.always(reply)
        with ThreadPoolExecutor(1) as threads:
            try:
                sent = threads.submit(self.user(account).chat, model=asked, **more)
                eventually(lambda: arrived or sent.done())
                print(
                    "  ", asked, cap, input, share, [(b["model"], b["max_tokens"]) for b in arrived]
                )
                if not arrived:
                    return self.check_refusal(account, models, sent.result())
                model, given = arrived[0]["model"], arrived[0]["max_tokens"]
                assert not any(each.disabled for each in account.chain)
                assert model in models
                assert not books.passed("block", account, model, 0, given)
                assert given == cap or books.passed("block", account, model, MOST_INPUT, cap)
                call = books.begin(account, model, tags)
                for name in meanwhile:
                    self.step(name, self.random.choice(call.chain))
            finally:
                go_on.set()
        assert sent.result().status_code == 200, sent.result().text
        books.settle(call, input, int(given * share) or 1)
        self.happened.update(downgraded=model != asked, capped=given < cap, answered=1)
        self.happened["shared_by_accounts"] += len({pack.owner for pack in call.paid}) > 1
        self.happened.update(paid_by_a_pack=bool(call.paid), shared_by_packs=len(call.paid) > 1)

    def check_refusal(self, account, models, response):
        if any(each.disabled for each in account.chain):
            assert error_of(response) == (403, "user_disabled")
            return
        assert error_of(response) == (429, "insufficient_quota"), response.text
        least = (self.books.passed("block", account, m, MOST_INPUT, LEAST_CAP) for m in models)
        assert any(least), response.text
        self.happened["refused"] += 1

    def slow_call(self, account):
        names = ["buy", "void", "wait", "move"] + ["lose_redis"] * bool(self.redis)
        self.call(account, self.random.sample(names, 2))

    def lose_redis(self, account):
        self.redis.send("FLUSHALL")

    def restart_redis(self, account):
        self.redis.stop()
        self.redis.start()
        for node in self.nodes:
            self.me(User(node, account.name, self.keys[account]))
        eventually(lambda: all(map(is_ready, self.nodes)))

    def kill(self, account):
        node = self.node
        node.stop(signal.SIGKILL)
        self.wait(account)
        node.start()

    def kill_in_a_call(self, account):
        """What the call used is the gateway's estimate, but who pays for that is not."""
        while True:
            account = self.accounts[self.random.choice(NAMES)]
            if not self.books.passed("block", account, "light", MOST_INPUT, 100):
                break
            self.step(self.random.choice(["buy", "wait", "change_plan", "move"]), account)
        user, call = self.user(account), self.books.begin(account, "light", [])
        self.provider.always(events(chunk("word " * 20), never := threading.Event()))
        with user.stream(model="light", max_tokens=100):
            user.gateway.stop(signal.SIGKILL)
        never.set()
        user.gateway.start()
        [row] = eventually(lambda: user.gateway.rows()[len(self.books.calls) :])
        assert row["status"] == "interrupted"
        self.books.settle(call, row["input_tokens"], row["output_tokens"])
