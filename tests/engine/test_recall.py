import pytest

from matins.embedded.loopback import LoopbackServer
from matins.testing import call, finish

REPORTS = [
    "Payments timed out: connections exhausted.",
    "磁盘空间不足所以已清理日志",
    "All is well.",
    "All is well.",
]


@pytest.fixture(autouse=True)
def _history(site):
    site.job(agent={"skills": ["recall"]})
    site.job("other", agent={"skills": []})
    for headline in REPORTS:
        site.run([finish("no-op", headline)])
    site.run([finish("no-op", "Another job's connection.")], "other")


def recall(site, query, **more):
    site.run([call("recall", query=query, **more), finish("no-op", "Nothing.")])
    return site.model.requests[-1].results()[0]


def headlines(result):
    return [run["headline"] for run in result["runs"]]


def test_words_find_this_jobs_runs_in_english_and_chinese(site):
    assert headlines(recall(site, "a connection that is timing out")) == [REPORTS[0]]
    assert headlines(recall(site, "上次磁盘满了")) == [REPORTS[1]]
    assert headlines(recall(site, "well")) == [REPORTS[2]]
    assert headlines(recall(site, "' & | ! :* \\")) == []


class Embedder(LoopbackServer):
    """Puts texts about storage on one axis, and all others on the other."""

    def __init__(self):
        super().__init__()
        self.texts = []

    def answer(self, request):
        texts = request.json()["input"]
        self.texts += texts
        if "fail" in texts:
            return 503, {}
        vectors = [[1, 0.1] if "磁盘" in text or "disk" in text else [0.1, 1] for text in texts]
        data = [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]
        return 200, {"data": data[::-1], "usage": {"total_tokens": 77}}


def test_an_embedding_model_finds_by_meaning_and_falls_back_to_words(site):
    if not site.db.value("SELECT true FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this Postgres has no pgvector")
    with Embedder() as embedder:
        site.config(
            models={"small": {"name": "e", "base_url": embedder.address}}, embedding="small"
        )

        for _ in range(2):
            assert headlines(recall(site, "disk full", limit=1)) == [REPORTS[1]]
        fell_back = recall(site, "fail")

    assert embedder.texts.count(REPORTS[1]) == 1
    assert site.steps(site.runs()[-2])[1].tokens == 77
    assert fell_back["note"].startswith("Searched by words only")
