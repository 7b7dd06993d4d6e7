import shutil

import pytest

from tests.support.site import REPOSITORY


@pytest.fixture(autouse=True)
def _no_tracing(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "LOGFIRE_SEND_TO_LOGFIRE"):
        monkeypatch.setenv(name, "false")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")


@pytest.fixture
def settings(settings):
    return settings.replace(skill_import_seconds=60)  # Other tests share the cores.


@pytest.fixture
def example(site):
    def example(name, **replacements):
        shutil.copytree(REPOSITORY / "examples" / name, site.root, dirs_exist_ok=True)
        for file in (site.root / "jobs/disks.yaml", site.root / "skills/disks.py"):
            for old, new in replacements.get(file.suffix[1:], {}).items():
                text = file.read_text()
                assert old in text
                file.write_text(text.replace(old, new))
        site.apply()

    return example
