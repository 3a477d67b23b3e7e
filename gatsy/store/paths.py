"""Every path in a store. docs/tables.md names those that other programs may rely on."""

POINTER = "current.json"
RULES = "rules.yaml"
RUNS = "runs"
# Between a run's id and the digest of the editors' rules, in the id of an edition.
EDITION = ".rules-"

# The rest are within a run's folder.
MANIFEST = "manifest.json"
FROZEN = "run.json"
VERDICT = "verdict.json"
REPORT = "report.html"
LOGS = "logs"
ATTEMPTS = "attempts"
STAGES = "stages"
STARTED = f"{STAGES}/started.json"
LEASES = f"{STAGES}/leases"

NEIGHBORS = "neighbors"
EMBEDDINGS = "embeddings"
GENRES = "genres"
NETWORK = "network"

ARTISTS = "graph/artists"
EDGES = "graph/edges"
ALLOWED_EDGES = "graph/allowed"
FEATURES = "graph/features"
NAMES = "graph/names"
NAME_IDS = "graph/name-ids"
LEFT_OUT = "graph/left-out"
VOTES = "graph/votes"
STATISTICS = "graph/statistics.json"

WEIGHTS = "model/weights.safetensors"
METRICS = "model/metrics.json"
QUALITY = "model/quality"
FACTORS = "model/factors"
NETWORK_INPUTS = "model/inputs"
BIAS = "model/prior"
BLEND = "model/blend"
COMPONENTS = "model/components"
MAP = "model/map"

SCRATCH = "scratch"
COOCCURRENCE = f"{SCRATCH}/cooccurrence"
ORDER = f"{SCRATCH}/order"
ARTIST_TOTALS = f"{SCRATCH}/artist-totals"
TERMS = f"{SCRATCH}/terms"
# These never leave the folder of their attempt.
CHECKPOINTS = "checkpoints"


def of_run(run_id: str, path: str = "") -> str:
    """The key of a path in a run's folder, or of the folder itself."""
    return f"{RUNS}/{run_id}/{path}".removesuffix("/")


def within_run(key: str) -> str:
    """The inverse of `of_run`."""
    return key.split("/", 2)[2]


def edition(run_id: str, digest: str) -> str:
    return f"{run_id}{EDITION}{digest}"


def base_run(run_id: str) -> str:
    """The run that an edition was made from. A run is its own."""
    return run_id.partition(EDITION)[0]


def marker(stage: str) -> str:
    return f"{STAGES}/{stage}.json"


def attempts(stage: str) -> str:
    return f"{ATTEMPTS}/{stage}"


def stage_log(stage: str, failed_attempt: str | None = None) -> str:
    return f"{LOGS}/{stage}.{failed_attempt}.log" if failed_attempt else f"{LOGS}/{stage}.log"


def checkpoint(step: int) -> str:
    return f"{CHECKPOINTS}/{step:09d}"


def of_source(folder: str, source: str) -> str:
    return f"{folder}/source={source}"


def part(folder: str, number: int) -> str:
    return f"{folder}/part-{number:09d}.parquet"


def of_fold(directory: str, fold: int | None) -> str:
    """The directory of a training graph of one fold's contexts or, where `fold` is None, of all contexts."""
    return f"{directory}-{'all' if fold is None else fold}"


def centroids(source: str) -> str:
    return f"clusters/{source}.parquet"
