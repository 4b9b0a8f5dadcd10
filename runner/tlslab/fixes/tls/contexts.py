"""Writes a setting into an SSL context of the user's, or into a function that makes one."""

import ast
import re
import textwrap

from tlslab.analysis.refusals import uses_pyopenssl
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.fixes.tls.context_settings import TlsSetting

_COMMENT_WIDTH = 72


def made_by(project: Codebase, source: SourceFile, value: ast.expr) -> list[CallSite]:
    """Return the calls of the user's that may have made this value, if it is an SSL context."""
    return [site for site in project.origins(source, value) if is_context(project, site)]


def is_context(project: Codebase, site: CallSite) -> bool:
    return call_sites.kind(project, site) in instances.CONTEXTS


class SettingWriter:
    """Writes one setting, and nothing twice."""

    def __init__(self, run: FaultyRun, setting: TlsSetting, drafts: Drafts, reach: list[str]) -> None:
        self.run, self.project, self.drafts = run, run.project, drafts
        self._setting = setting
        self._done: set[CallSite] = set()
        self.reach = reach  # what the setting holds for, in words

    def is_new(self, site: CallSite) -> bool:
        """Return True the first time that it is asked about a call."""
        is_new = site not in self._done
        self._done.add(site)
        return is_new

    def name_for(self, noun: str) -> str:
        """Return a name for new code, which warns if it weakens anything."""
        adjective = "legacy" if self._setting.weakens else "tuned"
        return f"{adjective.title()}{noun}" if noun[0].isupper() else f"{adjective}_{noun}"

    def arguments(self, draft: Draft, at: ast.AST) -> list[str]:
        return [self._filled(draft, text, "", at) for text in self._setting.arguments]

    def lines(self, draft: Draft, context: str, at: ast.AST) -> str:
        """Return the statements that change the named context, under a comment on why or at what cost."""
        setting = self._setting
        comment = f"Weakens security: {setting.weakens}." if setting.weakens else setting.why
        lines = [f"# {line}" for line in textwrap.wrap(comment, _COMMENT_WIDTH)]
        lines += [self._filled(draft, line, context, at) for line in setting.lines]
        return "\n".join([*lines, *self._cipher_lines(draft, context, at)])

    def _cipher_lines(self, draft: Draft, context: str, at: ast.AST) -> list[str]:
        """Add to the context's own list where it can tell it, and to its library's default elsewhere."""
        run, quoted = self.run, draft.source.quoted
        if not (words := ":".join(self._setting.ciphers)):
            return []
        if run.python >= (3, 6) and not uses_pyopenssl(run.result):
            name = draft.defined.get("cipher list") or draft.fresh("ciphers", "present_ciphers")
            draft.defined["cipher list"] = name
            return [
                f"{name} = {quoted(':')}.join(suite[{quoted('name')}] for suite in {context}.get_ciphers())",
                f"{context}.set_ciphers({name} + {quoted(f':{words}')})",
            ]
        if not run.uses("urllib3") and not run.uses("requests"):
            default = imports.refer(draft, "ssl", "_DEFAULT_CIPHERS", at)
        elif run.version("urllib3") < (2,):
            default = self.of_urllib3(draft, "DEFAULT_CIPHERS", at)
        else:
            return [f"{context}.set_ciphers({quoted(f'DEFAULT:{words}')})"]
        return [f"{context}.set_ciphers({default} + {quoted(f':{words}')})"]

    def of_urllib3(self, draft: Draft, member: str, at: ast.AST) -> str:
        is_vendored = () < self.run.version("requests") < (2, 16) and self.run.uses("requests")
        module = "requests.packages.urllib3.util.ssl_" if is_vendored else "urllib3.util.ssl_"
        return imports.refer(draft, module, member, at, bare=True)

    def _filled(self, draft: Draft, text: str, context: str, at: ast.AST) -> str:
        text = re.sub(r'"([^"]*)"', lambda found: draft.source.quoted(found[1]), text)
        text = re.sub(r"\{(ssl|os)\}\.(\w+)", lambda one: imports.refer(draft, one[1], one[2], at), text)
        return text.replace("{context}", context)

    def adjust(self, site: CallSite) -> None:
        """Change a context that the user's code makes, once that code has set it up."""
        source, call = site
        if not self.is_new(site):
            return
        draft = self.drafts[source]
        self.reach.append(f"the SSL context of {site}")
        if given := self.arguments(draft, call):
            if names.last_name(call.func) != "create_urllib3_context":
                raise Unsuitable(f"the context at {site} does not take {given[0].partition('=')[0]}")
            arguments.append(draft, call, ", ".join(given))
        made = instances.instance(source, call)
        if made.target is None or made.is_entered:
            name = self.function(draft, call, self.name_for("tls"), "context", [])
            draft.insert(source.start(call), f"{name}(")
            draft.insert(source.end(call), ")")
            return
        block = source.block(made.statement)
        steps = [one for one in block for step in made.setup if source.within(step, one)]
        uses = [source.start(use) for use in made.uses if source.statement(use) not in made.setup]
        early = (one for one in steps if source.end(one) <= min(uses, default=len(source.text)))
        last = max([made.statement, *early], key=source.start)
        draft.insert_after(last, self.lines(draft, made.label, call))

    def function(self, draft: Draft, at: ast.AST, wish: str, parameters: str, making: list[str]) -> str:
        """Define, once, a function that makes `context` by the given lines, and applies the setting."""
        key = "\n".join([parameters, *making])
        if key not in draft.defined:
            before = definitions.anchor(draft.source, at)
            body = "\n".join([*making, self.lines(draft, "context", before), "return context"])
            name = draft.defined[key] = draft.fresh(wish)
            definitions.define(draft, before, definitions.function(draft.source, name, body, parameters))
        return draft.defined[key]
