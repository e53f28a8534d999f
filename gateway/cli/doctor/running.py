"""Reading the models from a gateway, and sending their examinations' calls to it."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from urllib.parse import urlencode

import httpx

from gateway.cli.budgeted import Account, BudgetedRun
from gateway.cli.output import escape
from gateway.cli.remote import Admin, Failure, admin_key, segment
from gateway.config.problems import suggest
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.errors import SetupError, quoted
from gateway.doctor.checks import checks_for
from gateway.doctor.examination import Examination
from gateway.doctor.replies import Reply, read_reply
from gateway.doctor.setups import Setup, as_patch, setups_of

MAX_WAIT_SECONDS = 60


class _Stopped(Exception):
    """Ends an examination when the run has stopped."""


def read_setups(admin: Admin, names: list[str]) -> list[Setup]:
    models = {model["name"]: model for model in admin.every("/models")["data"]}
    providers = {provider["name"]: provider for provider in admin.every("/providers")["data"]}
    for name in names:
        if name not in models:
            raise SetupError(
                f"There is no model {quoted(name)}{suggest(name, models) or '.'} The doctor takes "
                "the names in `tallygate models list`, and no route, alias or exposed id."
            )
    if not models:
        raise SetupError("The gateway has no models to check.")
    chosen = (models[name] for name in dict.fromkeys(names or models))
    return [setup for model in chosen for setup in setups_of(model, providers)]


class Run(BudgetedRun):
    """Examines a provider's models one at a time, so that they share no rate limit or cache."""

    def __init__(self, admin: Admin, account: Account, setups: list[Setup]) -> None:
        total = sum(len(checks_for(setup.model)) for setup in setups)
        super().__init__(admin, account, "Checking", total)
        self.examinations = [Examination(setup, self) for setup in setups]
        by_provider = defaultdict(list)
        for examination in self.examinations:
            by_provider[examination.setup.provider["name"]].append(examination)
        self._waiting = iter(by_provider.values())
        self._listings: dict[str, Json] = {}

    def ledger(self) -> list[Json] | None:
        """The run's rows, or None if the gateway is gone."""
        try:
            return list(self._admin.every("/usage", user=self.account.user)["data"])
        except Failure:
            self.stopped = self.stopped or "unreachable"
            return None

    async def send(self, setup: Setup, body: Json) -> Reply:
        reply = await self._send_once(setup, body)
        if reply.retry_after:
            for _ in range(min(reply.retry_after, MAX_WAIT_SECONDS)):
                await asyncio.sleep(0 if self.stopped else 1)
            reply = await self._send_once(setup, body)
            reply.was_retried = True
        if reply.error and reply.error.get("code") == "gateway_unavailable":  # no model's fault
            self._print(escape(str(reply.error["message"])))
            self.stopped = self.stopped or "unreachable"
            raise _Stopped
        return reply

    async def listing(self, provider: str) -> Json:
        if provider not in self._listings:
            path = f"/providers/{segment(provider)}/test"
            try:
                self._listings[provider] = await asyncio.to_thread(self._admin.call, "POST", path)
            except Failure:
                self.stopped = self.stopped or "unreachable"
                raise _Stopped from None
        return self._listings[provider]

    async def _work(self, http: httpx.AsyncClient) -> None:
        self._http = http
        with suppress(_Stopped):
            for examinations in self._waiting:
                for examination in examinations:
                    if self.stopped:
                        return
                    await examination.run(self._advance)

    async def _send_once(self, setup: Setup, body: Json) -> Reply:
        change = codec.encode_text(as_patch(setup.change))
        query = {"user": self.account.user, "change": change, "deployment": setup.deployment}
        url = f"/admin/v1/models/{segment(setup.model.name)}/trial?{urlencode(query)}"
        headers = {"authorization": f"Bearer {admin_key()}"}
        response = await self._post(self._http, url, codec.encode(body), headers)
        if response is None:
            raise _Stopped
        reply = read_reply(response)
        if reply.is_capped_by_limit and reply.finish == "length":
            self._stop_for_budget()
            raise _Stopped
        return reply
