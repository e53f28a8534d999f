"""The tree of accounts, one level at a time."""

import asyncio
from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, Field

from gateway.admin.context import Admin, find
from gateway.admin.paging import NamePageQuery, Page, split_names
from gateway.admin.router import admin_router
from gateway.config.entries import Entry
from gateway.config.snapshot import Snapshot

router = admin_router()


class LevelQuery(NamePageQuery):
    """Which level of the tree to list."""

    under: str | None = Field(None, description="A user. Without one, the top of each team")


class TreeUser(BaseModel):
    """A user's place in the tree."""

    name: str
    plan: str
    parent: str | None
    owner: str | None = Field(description="The service whose end user this is")
    disabled: bool = Field(description="Their own setting, which also stops all below them")
    max_concurrency: int | None = Field(description="Of their plan")
    members: int = Field(description="How many are directly below them, end users included")


class Level(Page[TreeUser]):
    """One page of those directly below a user."""

    line: list[TreeUser] = Field(description="That user, and then each one above them")


@router.get("/accounts", summary="One level of the tree of accounts")
async def list_accounts(admin: Admin, query: Annotated[LevelQuery, Query()]) -> Level:
    # In a thread, since it may read every user.
    return await asyncio.to_thread(_level, admin.snapshot, query)


def _level(snapshot: Snapshot, query: LevelQuery) -> Level:
    tree, users = snapshot.tree, snapshot.entries["users"]
    if query.under is None:
        line, below = [], tree.tops()
    else:
        user = find(snapshot.entries, "users", query.under)
        line, below = [user, *tree.ancestors(user)], tree.children(user)
    names, cursor = split_names((each.name for each in below), query)
    return Level(
        data=[_view(snapshot, users[name]) for name in names],
        next=cursor,
        line=[_view(snapshot, each) for each in line],
    )


def _view(snapshot: Snapshot, user: Entry) -> TreeUser:
    spec = user.spec
    return TreeUser(
        name=user.name,
        plan=spec.plan,
        parent=spec.parent,
        owner=snapshot.tree.owner(user),
        disabled=spec.disabled,
        max_concurrency=snapshot.plans[spec.plan].spec.max_concurrency,
        members=len(snapshot.tree.children(user)),
    )
