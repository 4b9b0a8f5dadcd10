"""Cautions for a change that shares a client's state between callers, or that loses it by splitting one."""

import ast
import re
from collections.abc import Iterator, Sequence

from tlslab.fixes.cautions.evidence.object_uses import Use, uses_in
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites
from tlslab.fixes.source import arguments, callees, counterparts, dependencies, imports, lifetimes, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.lifetimes import Lifetime
from tlslab.fixes.source.source_file import Function
from tlslab.fixes.state import http_methods

_KEEP_COOKIES = (
    *("requests.Session", "httpx.Client", "httpx.AsyncClient", "aiohttp.ClientSession"),
    *("requests.session", "requests.RequestsCookieJar", "httpx.Cookies", "aiohttp.CookieJar"),
    *("http.CookieJar", "cookielib.CookieJar", "urllib.HTTPCookieProcessor", "urllib2.HTTPCookieProcessor"),
)
# For a class that the run did not see made, its name is all that there is to go by.
_MAY_KEEP_COOKIES = re.compile(r"(?!boto|aioboto|tornado|sqlalchemy).*(Session|Client)")
_Maker = Located[ast.expr]


def find(cure: Cure) -> Iterator[str]:
    if not cure.edited:
        return
    files = counterparts.affected(cure.before.project, cure.after, cure.edited)
    before, after = _Side(cure, cure.before.project, files), _Side(cure, cure.after, files)
    new = counterparts.missing_from(before.uses, after.uses, lambda use: (use.key, use.lifetime))
    gone = counterparts.missing_from(after.uses, before.uses, lambda use: (use.key, use.lifetime))
    for use in new:
        yield from _shared(after, use, _lifetime_before(use, gone, before, after))
        yield from () if use.makers else _without_a_client(before, use, gone)
    yield from _split(before, after)


class _Side:
    """The project before or after the change, with the uses of its objects."""

    def __init__(self, cure: Cure, project: Codebase, files: Sequence[str]) -> None:
        self.project, self.uses = project, uses_in(project, files)
        self._seen = {
            call_sites.kind(cure.before.project, site): any(one.base in _KEEP_COOKIES for one in making.built)
            for site, making in call_sites.makings(cure.before).items()
            if not making.sends
        }

    def kind(self, maker: _Maker) -> str:
        return call_sites.kind_at(self.project, *maker)

    def kinds(self, use: Use) -> set[str]:
        return set(map(self.kind, use.makers))

    def keeps_cookies(self, maker: _Maker, depth: int = 0) -> bool:
        """Check for a client with a cookie jar, or an object that holds one."""
        source, call = maker
        if not isinstance(call, ast.Call) or "DummyCookieJar" in source.of(call) or depth > 3:
            return False
        if (kind := self.kind(maker)) in _KEEP_COOKIES:
            return True
        if kind and self._seen.get(kind, bool(_MAY_KEEP_COOKIES.fullmatch(kind))):
            return True
        held = [Located(source, one) for one in call.args if kind.endswith("build_opener")]
        held += [value for _, value in self._attributes(maker)]
        inner = (one for value in held for one in lifetimes.makers(self.project, *value))
        return any(self.keeps_cookies(one, depth + 1) for one in inner)

    def keeps_arguments(self, maker: _Maker) -> bool:
        """Check for an object of the user's whose methods keep what they are given."""
        return any(
            method.name != "__init__"
            and any(
                names.package(one) != "self"
                for one in dependencies.on_parameters(self.project, file, [value])
            )
            for method, (file, value) in self._attributes(maker)
        )

    def _attributes(self, maker: _Maker) -> Iterator[tuple[Function, _Maker]]:
        """Yield each value that a class of the user's gives to an attribute of `self`, with the method."""
        for source, own in callees.own_classes(self.project, *maker):
            for target in source.find(ast.Attribute, own):
                value, method = names.assigned(source, target), source.function(target)
                if value and method and names.last_name(target.value) == "self":
                    yield method, Located(source, value)

    def of(self, maker: _Maker) -> list[Use]:
        return [use for use in self.uses if maker in use.makers]


def _lifetime_before(use: Use, gone: Sequence[Use], before: _Side, after: _Side) -> Lifetime | None:
    """Return how long the object lived that this use replaces. None if the use is new to its object."""
    if same := [one for one in gone if one.key == use.key]:
        return min(one.lifetime for one in [one for one in same if one.scope == use.scope] or same)
    if use.given is not None:
        return None
    if holders := [one for one in before.uses if use.receiver and use.receiver in before.kinds(one)]:
        return min(one.lifetime for one in holders)  # as long as the state that it now holds for them
    sends = [
        one
        for one in gone
        if one.given is None and (not one.makers or any(map(before.keeps_cookies, one.makers)))
    ]
    if replaced := [one for one in sends if one.scope == use.scope]:
        return min(one.lifetime for one in replaced)
    alike = [one for one in before.uses if before.kinds(one) & after.kinds(use)]
    return max((one.lifetime for one in alike), default=Lifetime.CALL)


def _shared(after: _Side, use: Use, was: Lifetime | None) -> Iterator[str]:
    for maker, lifetime in use.makers.items():
        is_longer = was is not None and lifetime > was
        if is_longer and after.keeps_cookies(maker):
            yield f"The client of {maker} now serves several calls, so one caller's cookies may reach another"
        elif is_longer and after.keeps_arguments(maker):
            yield f"The object of {maker} now serves several calls, so one caller's values may reach another"
        is_shared = is_longer or (was is None and _is_a_shared_client(after, use, maker))
        if is_shared and (value := _callers_value(after.project, use)):
            yield f"The object of {maker} is shared, so other callers get the `{value}` that {use.site} sets"


def _is_a_shared_client(after: _Side, use: Use, maker: _Maker) -> bool:
    kind, function = after.kind(maker), use.site.source.function(use.site.node)
    is_of_a_library = bool(kind) and (kind.startswith("ssl.") or not imports.is_standard(kind))
    is_being_made = function is not None and (function.name == "__init__" or lifetimes.cache_of(function))
    is_a_command = use.action in (".set", ".add", ".update", ".append")  # such as a database takes
    return is_of_a_library and not is_a_command and use.makers[maker] > Lifetime.CALL and not is_being_made


def _callers_value(project: Codebase, use: Use) -> str:
    """Return the name of something among the given values that differs by caller, or ""."""
    (source, at), given = use.site, use.given or ()
    found = dependencies.on_caller(project, source, given)
    loops = [one for one in source.ancestors(at) if isinstance(one, ast.For)]
    binders = (binder for value in given for binder in names.needed_by(source, value))
    found |= {
        names.last_name(one) for one in binders if any(source.within(one, loop.target) for loop in loops)
    }
    return min(found, default="")


def _without_a_client(before: _Side, use: Use, gone: Sequence[Use]) -> Iterator[str]:
    """Yield a caution if a function such as `requests.get` stands in for a client that held something."""
    for single in (maker for one in gone if one.key == use.key for maker in one.makers):
        settings = (f"what {one.site} set" for one in before.of(single) if one.given is not None)
        if lost := next(settings, "") or _login_cookies(before, single):
            yield f"The request at {use.site} no longer has the client of {single}, and so lacks {lost}"


def _split(before: _Side, after: _Side) -> Iterator[str]:
    """Yield a caution for each client that is now made again and again, without what the one had."""
    old, new = (list(dict.fromkeys(m for use in side.uses for m in use.makers)) for side in (before, after))
    kinds = {one: side.kind(one) for side, makers in ((before, old), (after, new)) for one in makers}
    for maker in counterparts.unmatched(new, old, lambda one: (counterparts.scope_name(*one), kinds[one])):
        keys = {use.key for use in after.of(maker) if use.given is None}
        earlier = [one for one in old if kinds[one] == kinds[maker] != ""]
        for single in (one for one in earlier if keys & {use.key for use in before.of(one)}):
            is_split = call_sites.is_repeated(after.project, *maker) and _was_one(
                before, single, after, maker
            )
            if is_split and (lost := _lost(before, single, after, maker)):
                yield f"The client of {maker} is now made several times, and each lacks {lost}"


def _was_one(before: _Side, single: _Maker, after: _Side, maker: _Maker) -> bool:
    if not call_sites.is_repeated(before.project, *single):
        return True
    was, now = (
        max(use.makers[one] for use in side.of(one)) for side, one in ((before, single), (after, maker))
    )
    return now < was


def _lost(before: _Side, single: _Maker, after: _Side, maker: _Maker) -> str:
    """Say what the one client held that a new one does not, or return ""."""
    for setting in (use for use in before.of(single) if use.given is not None):
        if not _is_set_for_each(after, maker, setting):
            return f"what {setting.site} set"
    has_a_jar = isinstance(maker.node, ast.Call) and arguments.keywords(maker.node, "cookies", "cookie_jar")
    return "" if has_a_jar else _login_cookies(before, single)


def _is_set_for_each(after: _Side, maker: _Maker, setting: Use) -> bool:
    """Check that each new client gets the setting as it is made, and that no function gives it later."""
    home, same = counterparts.scope_name(*maker), [use for use in after.of(maker) if use.key == setting.key]
    later = [use for use in same if use.scope != home and use.makers[maker] > Lifetime.CALL]
    return len(later) < len(same) and not any(use.site.source.function(use.site.node) for use in later)


def _login_cookies(before: _Side, client: _Maker) -> str:
    """Name the cookies of a client that posts in one place and sends elsewhere too, or return ""."""
    uses = [use for use in before.of(client) if use.given is None]
    logins = [use for use in uses if http_methods.is_unrepeatable(before.project, *use.site)]
    if logins and any(use.key != logins[0].key for use in uses) and before.keeps_cookies(client):
        return f"the cookies that an earlier request got, as a login at {logins[0].site} would"
    return ""
