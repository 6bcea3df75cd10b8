"""What the manual's reference shows stays. Run this file to list today's."""

import inspect
from pathlib import Path

import skrobust


def public_names():
    """Yield the dotted name and the object of each export."""
    for name in skrobust.__all__:
        export = getattr(skrobust, name)
        if inspect.ismodule(export):
            yield from ((f"{name}.{n}", getattr(export, n)) for n in export.__all__)
        elif callable(export):
            yield name, export


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return found.replace(parameters=bare, return_annotation=found.empty)


def public_api():
    for name, export in public_names():
        if name == "nn.WideResNet":  # The manual shows it at the top level.
            continue
        yield f"{name}{signature(export)}"
        members = inspect.getmembers(export) if inspect.isclass(export) else []
        for member_name, member in members:
            function = getattr(member, "fget", member)
            is_ours = str(getattr(function, "__module__", "")).startswith("skrobust")
            is_public = not member_name.startswith(("_", "extra_repr"))
            is_shown = inspect.isfunction(function) and inspect.getdoc(member)
            if is_ours and is_public and is_shown:
                call = signature(member) if callable(member) else ""
                yield f"{name}.{member_name}{call}"


def test_names_and_signatures_are_the_pinned_ones():
    pinned = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert list(public_api()) == pinned


if __name__ == "__main__":
    print(*public_api(), sep="\n")
