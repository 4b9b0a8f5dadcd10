"""A failure that goes through a name which was bound before a monkey-patch."""

from tlslab.analysis import sites
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.findings.stale_reference import StaleReference
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.patch_authors import asking_line, top_folder
from tlslab.results.model import BROKEN, Cause, Frame, own_frame

RANK = 30


def explain(run: Judgement) -> Cause | None:
    found = next((one for one in StaleReference.among(run.findings) if one.met_replacement), None)
    if run.verdict not in BROKEN or not found:
        return None
    sentences = [order_of(found), _meeting(found, run)]
    if found.patch_stack and not (own_frame(found.patch_stack) or own_frame(found.stack)):
        sentences.append("Neither line is in your code, so the order is the launcher's to change.")
    return Cause(text=" ".join(sentences), stack=found.used_stack)


def order_of(found: StaleReference) -> str:
    """Say who patched, who had bound the name by then, and what it still holds."""
    patch, line = found.patch_stack, asking_line(found.patch_stack)
    author = top_folder(patch[-1]) if patch and patch[-1].owner == "package" else "A patch"
    replaced = f"{author} replaced {found.name}" + (f" at {_place(line)}" if line else "")
    original = "an instance of the original" if found.is_instance else "the original"
    return f"{replaced}, but {_binding(found)} before that, so it still holds {original}."


def _binding(found: StaleReference) -> str:
    holder, stack = found.holder.removeprefix("__main__."), found.stack
    if stack == found.used_stack:
        return f"`{holder}` had been bound"
    first = stack[0] if own_frame(stack) else f"its {stack[0].file.rpartition('/')[2]}"
    importer = f", imported from {first}," if stack[1:] else ""
    return f"{_place(stack[-1])}{importer} had bound `{holder}`"


def _place(at: Frame) -> str:
    """Quote a line of the user's, and only name a library's."""
    return sites.quoted([at]) if at.owner == "script" else str(at)


def _meeting(found: StaleReference, run: Judgement) -> str:
    at, name = found.used_stack[-1], found.name.rpartition(".")[2]
    met = f"The original's own code at {at} looks up `{name}`, and now gets the replacement"
    if len(found.used_stack) > 1 and str(found.used_stack[-2]) == str(at):
        return f"{met}, so it calls itself without end."
    return f"{met}, and there it raises {error_type(run.error)}." if at in run.error_stack else f"{met}."
