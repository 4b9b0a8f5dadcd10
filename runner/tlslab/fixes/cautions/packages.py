"""Cautions on every pin that differs between the two runs, whether it was asked for or came along."""

from collections.abc import Iterator

from tlslab.base.errors import LabError
from tlslab.fixes.cure import Cure
from tlslab.fixes.versions import move_harm, removal_harm
from tlslab.fixes.versions.package_change import PackageChange
from tlslab.spec.pins import changed_pins


def find(cure: Cure) -> Iterator[str]:
    pins, catalog = changed_pins(cure.fault.result.packages, cure.result.packages), cure.fault.catalog
    if not (pins and catalog):
        return
    try:
        change = PackageChange.of(catalog, pins)
        yield from removal_harm.cautions(change, cure.cell, cure.files)
        yield from move_harm.cautions(change, cure)
    except LabError:
        yield f"The change of {', '.join(pins)} could not be checked, since the package index failed"
