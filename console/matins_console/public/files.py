"""The download behind a file's link."""

from fastapi import APIRouter, Response

from matins.db.execution import files
from matins.notify.links import FileLink
from matins_console.guard import App
from matins_console.public.links import follow
from matins_console.rendering import download

router = APIRouter(prefix=FileLink.path)


@router.get("/{token}")
def fetch(app: App, token: str) -> Response:
    def respond(link: FileLink) -> Response | None:
        file = files.get(app.db, link.file)
        return download(file, files.content(app.db, file.id)) if file else None

    return follow(app, FileLink, token, "matins files", respond)
