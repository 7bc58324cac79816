"""The peers, each by its fastest documented path, all from raw text with word 3-shingles at threshold 0.8."""

import re
import subprocess
from contextlib import contextmanager
from itertools import accumulate, islice
from tempfile import mkdtemp

import psycopg
import redis
from datasketch import MinHash, MinHashLSH, MinHashLSHEnsemble, WeightedMinHashGenerator
from gaoya.minhash import MinHashStringIndex
from rensa import RMinHash, RMinHashLSH
from scipy.sparse import csr_matrix

from tests.servers import eventually

THRESHOLD = 0.8
_WORD = re.compile(r"[^\W_]+")
_BULK = 10_000


def shingles(text):
    words = _WORD.findall(text.lower())
    return list(map(" ".join, zip(words, words[1:], words[2:], strict=False))) or [" ".join(words)]


def chunks(documents):
    documents = iter(documents)
    while chunk := list(islice(documents, _BULK)):
        yield chunk


class Datasketch:
    def __init__(self, socket, banding):
        num_perm = banding.num_perm if banding else 128
        self._index = MinHashLSH(THRESHOLD, num_perm, params=banding, storage_config=_storage(socket))
        self._blank, self._redis = MinHash(num_perm), redis.Redis(unix_socket_path=socket)
        self.name = f"datasketch + Redis, {self._index.b}x{self._index.r}"

    def _sketch(self, text):
        sketch = self._blank.copy()  # as MinHash.bulk does, sparing the permutations
        sketch.update_batch([shingle.encode() for shingle in shingles(text)])
        return sketch

    def add(self, documents):
        with self._index.insertion_session() as session:
            for key, text in documents:
                session.insert(key, self._sketch(text), check_duplication=False)

    def search(self, text):
        return self._index.query(self._sketch(text))

    def bytes(self):
        return self._redis.info("memory")["used_memory"]


class Weighted:
    """Items are numbers below ``items``."""

    def __init__(self, socket, banding, items):
        self._index = MinHashLSH(THRESHOLD, banding.num_perm, params=banding, storage_config=_storage(socket))
        self._generator, self._items = WeightedMinHashGenerator(items, banding.num_perm), items
        self.name = f"WeightedMinHash + Redis, {banding.bands}x{banding.rows}"

    def _sketches(self, sets):
        weights = [weight for items in sets for weight in items.values()]
        places = [item for items in sets for item in items], [0, *accumulate(map(len, sets))]
        return self._generator.minhash_many(csr_matrix((weights, *places), (len(sets), self._items)))

    def add(self, documents):
        with self._index.insertion_session() as session:
            for chunk in chunks(documents):
                for (key, _), sketch in zip(chunk, self._sketches([items for _, items in chunk]), strict=True):
                    session.insert(key, sketch, check_duplication=False)

    def search(self, items):
        return self._index.query(self._sketches([items])[0])


class Ensemble:
    name = "LSH Ensemble + Redis, its defaults"

    def __init__(self, socket):
        self._index, self._blank = MinHashLSHEnsemble(THRESHOLD, storage_config=_storage(socket)), MinHash()

    def _sketch(self, text):
        sketch, distinct = self._blank.copy(), set(shingles(text))
        sketch.update_batch([shingle.encode() for shingle in distinct])
        return sketch, len(distinct)

    def add(self, documents):
        self._index.index([(key, *self._sketch(text)) for key, text in documents])

    def search(self, text):
        return list(self._index.query(*self._sketch(text)))


def _storage(socket):
    return {"type": "redis", "basename": b"n", "redis": {"unix_socket_path": socket}}


@contextmanager
def redis_server(folder):
    """Its socket."""
    socket, data = folder / "redis.sock", mkdtemp(dir=folder)
    options = ["--port", "0", "--unixsocket", socket, "--appendonly", "yes", "--save", "", "--dir", data]
    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
        try:
            eventually(socket.exists)
            yield str(socket)
        finally:
            server.terminate()


@contextmanager
def datasketch(folder, banding):
    with redis_server(folder) as socket:
        yield Datasketch(socket, banding)


class Rensa:
    name = "rensa, in memory"

    def __init__(self, banding):
        self._num_perm, self._index = banding.num_perm, RMinHashLSH(THRESHOLD, banding.num_perm, banding.bands)
        self._keys, self._sketches = [], []

    def sketch(self, texts):
        return RMinHash.from_token_sets([shingles(text) for text in texts], self._num_perm, 1)

    def add(self, documents):
        for chunk in chunks(documents):
            sketches = self.sketch(text for _, text in chunk)
            self._index.insert_many(sketches, len(self._keys))
            self._keys += [key for key, _ in chunk]
            self._sketches += sketches

    def search(self, text):
        (sketch,) = self.sketch([text])
        return [self._keys[at] for at in self._index.query(sketch) if sketch.jaccard(self._sketches[at]) >= THRESHOLD]


class Gaoya:
    name = "gaoya, in memory"

    def __init__(self, banding):
        self._index = MinHashStringIndex(
            32, THRESHOLD, banding.bands, banding.rows, analyzer="word", ngram_range=(3, 3)
        )
        self._keys = []

    @staticmethod
    def _clean(text):
        return " ".join(_WORD.findall(text.lower()))

    def add(self, documents):
        for chunk in chunks(documents):
            numbers = list(range(len(self._keys), len(self._keys) + len(chunk)))
            self._index.par_bulk_insert_docs(numbers, [self._clean(text) for _, text in chunk])
            self._keys += [key for key, _ in chunk]

    def search(self, text):
        return [self._keys[at] for at in self._index.query(self._clean(text))]


class Trigrams:
    """Another measure, character trigrams, so its recall and precision only show how far the two agree."""

    name = "pg_trgm GIN"

    def __init__(self, url):
        self._connection = psycopg.connect(url, autocommit=True)

    def add(self, documents):
        self._connection.execute("CREATE EXTENSION pg_trgm; CREATE TABLE trigrams (id text, body text)")
        with self._connection.cursor().copy("COPY trigrams FROM STDIN") as copy:
            for key, text in documents:
                copy.write_row((key, text.replace("\0", " ")))
        self._connection.execute("CREATE INDEX ON trigrams USING gin (body gin_trgm_ops); ANALYZE trigrams")
        self._connection.execute(f"SET pg_trgm.similarity_threshold = {THRESHOLD}; SET enable_seqscan = off")

    def search(self, text):
        return [key for (key,) in self._connection.execute("SELECT id FROM trigrams WHERE body %% %s", [text])]

    def bytes(self):
        return self._connection.execute("SELECT pg_total_relation_size('trigrams')").fetchone()[0]
