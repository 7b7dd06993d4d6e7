"""What follows a message's text: its files, and Matins's own links."""

from collections.abc import Sequence

from matins.notify.formats.splitting import paragraphs
from matins.notify.formats.styles import Plain
from matins.notify.parcel import Attachment, Parcel


def own_links(parcel: Parcel, style: Plain, files: Sequence[Attachment] | None = None) -> str:
    """`files` are those that are not attached: by default, all."""
    lines = [_file(parcel, file, style) for file in (parcel.files if files is None else files)]
    actions = [style.own_link(action.label, action.url) for action in parcel.actions]
    return paragraphs("\n".join(lines), style.own_links(actions))


def _file(parcel: Parcel, file: Attachment, style: Plain) -> str:
    # A skill chose the name, so it is never the words to click on.
    name = f"{style.bullet}{style.code(file.safe_name)} ({file.rounded_size})"
    if file.url:
        return f"{name} {style.own_link('Download', file.url)}"
    return f"{name}: {style.code(parcel.files_command)} gets it"
