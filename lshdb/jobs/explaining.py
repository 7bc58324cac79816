"""Why two stored documents match, or do not. Beside their similarity, a scope or a review may decide it."""

from lshdb.errors import UsageError
from lshdb.index import reading, reviews
from lshdb.index.generations import Generation
from lshdb.postgres.session import Session
from lshdb.records.contents import as_code
from lshdb.records.explaining import explain_sets
from lshdb.results import Explanation, Pair
from lshdb.sketch.shingles import Sets


def of_stored(session: Session, generation: Generation, ids: list[str], sets: Sets) -> Explanation:
    settings = generation.settings
    if not settings.store_text:
        raise UsageError(f'"{generation.name}" does not store its text. Compare the two files or texts instead.')
    contents = [record.entry(settings).content for record in reading.records(session, generation, ids)]
    if settings.unit == "code":
        contents = [as_code(text, settings.language, key) for text, key in zip(contents, ids, strict=True)]

    obstacle = None
    if sets.scopes is not None and sets.scopes[0] != sets.scopes[1]:
        obstacle = f"they differ in their scope ({', '.join(settings.scope)})"
    elif reviews.of_pairs(session, generation, [Pair(ids[0], ids[1], 0)]) == ["different"]:
        obstacle = "a review has judged them different"
    return explain_sets(settings, contents, sets)._replace(obstacle=obstacle)
