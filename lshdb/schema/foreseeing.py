"""``migrate --check``: what an upgrade would do, what stands in its way, and who would wait. It changes nothing."""

from collections.abc import Iterator

from lshdb.postgres import waiting
from lshdb.postgres.session import Session
from lshdb.results import UpgradeNote
from lshdb.schema import dependents, grants, migrating

_STEPS = {
    "0002": "Revision 0002 packs every band hash, and needs room for about 1.2 kB a document meanwhile.",
    "0003": "Revision 0003 renames internal tables, and builds the indexes of the postings and the clusters again.",
}


def notes(session: Session) -> list[UpgradeNote]:
    revision = migrating.current(session)
    if revision is None:
        return [UpgradeNote("step", "The schema lshdb is made. Nobody waits.")]
    if revision > migrating.LATEST:
        return [UpgradeNote("obstacle", f"The schema {revision} is newer than this program's. Upgrade lshdb.")]
    found = [*_steps(session, revision), *_obstacles(session, revision)]
    return found + list(_waits(session)) if revision != migrating.LATEST else found


def _steps(session: Session, revision: str) -> Iterator[UpgradeNote]:
    if revision == migrating.LATEST:
        yield UpgradeNote("step", "The schema is up to date. Its functions and grants are only applied again.")
    else:
        yield from (UpgradeNote("step", text) for later, text in _STEPS.items() if later > revision)
    for name in dependents.granted_to_everyone(session):
        yield UpgradeNote("step", f"PUBLIC loses its access to {name}. Give access with lshdb grant ROLE.")


def _obstacles(session: Session, revision: str) -> Iterator[UpgradeNote]:
    if not grants.is_owner(session):
        yield UpgradeNote("obstacle", "This role does not own lshdb's tables. Connect as the one that does.")
    if revision != migrating.LATEST:
        obstacles = dependents.obstacles(session)
        yield from (UpgradeNote("obstacle", obstacle.message) for obstacle in obstacles)
        in_the_way = {obstacle.name for obstacle in obstacles}
        for name in dependents.names(session):
            if name not in in_the_way:
                yield UpgradeNote("kept", f"The {name} goes on working.")


def _waits(session: Session) -> Iterator[UpgradeNote]:
    yield UpgradeNote("wait", "All readers and writers of lshdb wait until the upgrade ends.")
    yield UpgradeNote("wait", "Programs of the older release, followers too, must then be upgraded and started again.")
    for process, role, program in dependents.sessions(session):
        who = f'process {process} of "{role}"' + (f" ({program})" if program else "")
        yield UpgradeNote("wait", f"The upgrade waits for {who}, and gives up after {waiting.PATIENCE_SECONDS:g} s.")
